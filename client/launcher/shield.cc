#include "client/launcher/shield.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstdio>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/launcher/launch.h"
#include "client/launcher/platform.h"
#include "client/launcher/session_launch.h"

namespace agentjail {
namespace {

v1::LaunchRequest ShieldRequest(const ShieldFlags& flags, const std::string& agent,
                                const std::vector<std::string>& command) {
  v1::LaunchRequest request = NewLaunchRequest();
  v1::Context& context = *request.mutable_context();
  if (!flags.policy_file.empty()) {
    context.set_policy_file(JoinPath(context.directory(), flags.policy_file));
  }
  context.mutable_settings()->Add(flags.settings.begin(), flags.settings.end());
  request.set_agent(agent);
  request.set_session(flags.session);
  request.set_describe_only(flags.profile_print);
  for (const std::string& word : command) request.add_argv(word);
  try {
    if (!command.empty()) request.set_program(FindProgram(command[0], context.directory()));
  } catch (const ExitError&) {
    // A session's copy may hold a program that the project does not.
    if (!flags.session.empty() && command[0].find('/') != std::string::npos) {
      request.set_program(NormalizePath(JoinPath(context.directory(), command[0])));
    } else if (!flags.profile_print) {
      throw;
    }
  }
  return request;
}

// A half-confined process cannot turn back, so whoever accepts no sandbox tries in a child first.
std::string RehearseSetUp(v1::LaunchRequest request) {
  Pipe report = MakePipe();
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    try {
      EnterShield(request);
    } catch (const std::exception& error) {
      dprintf(report.writer.get(), "%s", error.what());
    }
    _exit(0);
  }
  report.writer.reset();
  std::string failure = ReadAll(report.reader.get(), 1 << 16, "the set-up error");
  waitpid(child, nullptr, 0);
  return failure;
}

// It reads no further than the line's end: the rest is the command's.
bool UserAgrees(std::string_view question) {
  WriteAll(STDERR_FILENO, question, "standard error");
  std::string line;
  for (char typed = 0; read(STDIN_FILENO, &typed, 1) == 1; line += typed) {
    if (typed != '\n' && typed != '\r') continue;
    const std::string answer = ToLower(Trim(line));
    return answer == "y" || answer == "yes";
  }
  return false;
}

// A warning would not do: an agent clears the screen as it starts.
void RequireConsent(const std::string& cause) {
  const std::string problem = "nothing can confine the command here, since " + cause;
  const std::string remedy =
      "run it unconfined, pass --no-sandbox or set AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED=1";
  if (isatty(STDIN_FILENO) != 1 || isatty(STDERR_FILENO) != 1) {
    throw UserError("nothing ran: " + problem + ". To " + remedy);
  }
  PrintDiagnostic("agentjail", problem);
  if (!UserAgrees("Run it with NO SANDBOX, with your keys, files and network open to it? [y/N] ")) {
    throw UserError("nothing ran; to " + remedy);
  }
}

v1::SandboxSpec EnterOrAsk(v1::LaunchRequest& request) {
  try {
    return EnterShield(request);
  } catch (const CannotConfine& cause) {
    RequireConsent(cause.what());
    request.set_setup_error(cause.what());
  }
  return EnterShield(request);
}

[[noreturn]] void StayInEnclosingSandbox(const ShieldFlags& flags,
                                         const std::vector<std::string>& command) {
  if (flags.profile_print || !flags.policy_file.empty() || !flags.settings.empty() ||
      !flags.session.empty() || flags.cloud) {
    throw UserError(
        "this is already a sandbox, whose policy no flag can change; use permish to narrow it");
  }
  const std::string program = FindProgram(command[0], CurrentDirectory());
  PrintDiagnostic("agentjail", "already in a sandbox; the command runs in this one");
  Exec(program, command, environ);
}

}  // namespace

int RunShield(ShieldForm form, const std::string& agent, std::span<const std::string> arguments) {
  const ShieldFlags flags = ParseShieldFlags(form, arguments);
  if (flags.help) {
    std::printf("Usage: %s [flags] -- COMMAND...\n\n%s",
                form == ShieldForm::kShield ? "agentjail-shield" : "agentjail run",
                std::string(ShieldFlagsHelp()).c_str());
    return 0;
  }
  std::vector<std::string> command = flags.rest;
  if (form == ShieldForm::kAgent) {
    command.insert(command.begin(), agent == "cursor" ? "cursor-agent" : agent);
  }
  if (InsideSandbox()) StayInEnclosingSandbox(flags, command);
  if (flags.cloud) LaunchInCloud(flags, agent, command);

  Detachment detachment(flags);
  v1::LaunchRequest request = ShieldRequest(flags, agent, command);
  if (flags.profile_print) {
    DescribeKernel(*request.mutable_platform(), /*certain=*/true);
    if (flags.platform == "macos" && request.platform().system() != "macos") {
      request.mutable_platform()->set_system("macos");
      request.mutable_platform()->clear_terminal();
    }
    WriteAll(STDERR_FILENO, RequestLaunch(request).description(), "standard error");
    return 0;
  }
  const char* unsandboxed = std::getenv("AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED");
  if (unsandboxed != nullptr && std::string_view(unsandboxed) == "1") {
    request.set_setup_error(RehearseSetUp(request));
  }
  const v1::SandboxSpec spec = EnterOrAsk(request);
  PrintNotices("agentjail", spec);
  detachment.ReportStart();
  Exec(spec);
}

}  // namespace agentjail
