#include "daemon/outside/commands.h"

#include <sys/wait.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "daemon/approvals/approvals.h"
#include "daemon/approvals/dependencies.h"
#include "daemon/approvals/display.h"
#include "daemon/audit/audit_sink.h"
#include "daemon/host/user_programs.h"
#include "policy/files/session_view.h"

namespace agentjail::outside {
namespace {

constexpr char kServerRule[] = "subprocesses/outside";

// A place that the sandbox cannot write comes first, or it could plant its own `git`.
std::string LocateProgram(const Spec& spec, const Host& host, const std::string& name,
                          const std::string& directory) {
  const std::string advice = name.find_first_of(" =|;&<>") == std::string::npos
                                 ? ""
                                 : "; no shell reads the command, so write: sh -c 'COMMAND'";
  if (name.find('/') != name.npos) {
    std::string path = JoinPath(directory, name.starts_with("./") ? name.substr(2) : name);
    if (ResolvePath(host, path).kind != NodeKind::kAbsent) return path;
    throw CannotRun(127, path + " does not exist outside the sandbox" + advice);
  }
  const std::string_view search_path = Lookup(spec.launch_environment, "PATH");
  std::string writable;
  for (const std::string_view place :
       Split(search_path.empty() ? "/usr/bin:/bin" : search_path, ':')) {
    std::string path = JoinPath(JoinPath(directory, place), name);
    if (ResolvePath(host, path).kind != NodeKind::kFile || access(path.c_str(), X_OK) != 0)
      continue;
    if (!SandboxControls(spec, host, path)) return path;
    if (writable.empty()) writable = path;
  }
  if (writable.empty())
    throw CannotRun(127, DisplayWord(name) + " is not on the launch's PATH" + advice);
  return writable;
}

void RequireWellFormed(const v1::OutsideRequest::Bypass& bypass) {
  size_t size = 0;
  bool has_null = bypass.directory().find('\0') != std::string::npos;
  for (const std::string& word : bypass.argv()) {
    size += word.size() + 1;
    has_null |= word.find('\0') != word.npos;
  }
  if (bypass.argv().empty() || has_null || !bypass.directory().starts_with('/') ||
      Trim(bypass.reason()).empty() || size > kMaxBypassBytes ||
      bypass.reason().size() > kMaxReasonBytes || bypass.patience_seconds() > kMaxPatienceSeconds) {
    throw UserError("the request is malformed or past a limit; see agentjail bypass --help");
  }
}

void RequireBypassAllowed(const Caller& caller, const std::string& subject) {
  if (caller.spec()->policy->sandbox.allow_bypass) return;
  caller.Refuse("approval/disabled", subject,
                "the policy sets sandbox.allow_bypass to false, so nothing can be approved to run "
                "outside; ask the user to run it themselves");
}

Dependencies DependenciesOf(const Spec& spec, const Host& host, const Command& command,
                            Trees trees) {
  std::vector<std::string> words = command.argv;
  words[0] = command.program;
  return FindDependencies(spec, SessionHost(host, spec), command.directory, words, trees);
}

// Logs grow and work goes on while the person decides, so only what they can have read must hold.
void RequireUnchanged(const Caller& caller, const Command& command, const Ticket& ticket,
                      const Dependencies& before) {
  if (!before.complete) return;  // The person was warned.
  const Dependencies now = DependenciesOf(*caller.spec(), caller.host, command, Trees::kLeftOut);
  std::vector<std::pair<std::string, std::string>> changes;
  std::ranges::set_symmetric_difference(before.digests, now.digests, std::back_inserter(changes));
  for (const auto& [path, digest] : changes) {
    if (path.ends_with(".log") && path != command.program) continue;
    caller.Refuse(
        "approval/changed", ticket.request.subject,
        DisplayWord(path) + " changed while the request waited, so it was not run; ask again");
  }
}

// Returns false if nobody waits for the answer any more.
bool AwaitApproval(Caller& caller, const Command& command, ApprovalRequest request) {
  const std::shared_ptr<const Spec> spec = caller.spec();
  request.argv = command.argv;
  request.directory = command.directory;
  request.program = command.program;
  request.dependencies = DependenciesOf(*spec, caller.host, command, Trees::kWhole);
  const Dependencies reviewed = DependenciesOf(*spec, caller.host, command, Trees::kLeftOut);
  if (SandboxControls(*spec, SessionHost(caller.host, *spec), command.program)) {
    request.warnings.push_back("the sandbox can write the program, " +
                               DisplayWord(command.program));
  }
  if (!reviewed.complete) {
    request.warnings.emplace_back("it depends on too many files to notice a change in them");
  }
  const std::shared_ptr<const Ticket> ticket = caller.approvals.Ask(*spec, std::move(request));
  if (!ticket->settled) return true;

  // However this ends, nothing stays in the queue.
  const std::shared_ptr<void> withdrawal(nullptr,
                                         [&](void*) { caller.approvals.Withdraw(*ticket); });
  v1::OutsideEvent waiting;
  waiting.set_waiting(ticket->id);
  caller.channel.Send(waiting.SerializeAsString());
  if (caller.WaitFor(ticket->settled.get()) != Caller::Wake::kReady) return false;
  if (ticket->outcome != Outcome::kApproved) throw UserError(ticket->Refusal());
  RequireBypassAllowed(caller, ticket->request.subject);
  RequireUnchanged(caller, command, *ticket, reviewed);
  return true;
}

// The pipes are the daemon's own making: a descriptor from the sandbox could lead anywhere.
void HandOverPipes(Caller& caller, Process& process) {
  const auto [input, output, errors] = process.TakePipes();
  v1::OutsideEvent started;
  started.set_started(true);
  caller.channel.Send(started.SerializeAsString(),
                      std::array{input.get(), output.get(), errors.get()});
}

// What a session runs outside works on its copy, wherever the command names the project.
Command AsOnHost(const Spec& spec, Command command) {
  command.program = OnHost(spec, command.program);
  command.environment["PWD"] = command.directory = OnHost(spec, command.directory);
  for (std::string& word : command.argv) word = OnHost(spec, word);
  return command;
}

void Supervise(Caller& caller, const Command& command) {
  Process process(AsOnHost(*caller.spec(), command));
  HandOverPipes(caller, process);
  v1::OutsideEvent event;
  for (Caller::Wake wake; (wake = caller.WaitFor(process.exited())) != Caller::Wake::kReady;) {
    if (wake == Caller::Wake::kStopping) return process.Release();
    const std::optional<std::string> message = caller.channel.Receive();
    if (!message || !event.ParseFromString(*message)) return;
    const int number = static_cast<int>(event.signal());
    if (IsRelayedSignal(number)) process.Signal(number);
  }
  const int status = process.Wait();
  WIFSIGNALED(status) ? event.set_signal(WTERMSIG(status))
                      : event.set_exit_status(WEXITSTATUS(status));
  caller.channel.Send(event.SerializeAsString());
}

// A directory is what a server works on, except to an interpreter, which would run it.
bool RunsWritableCode(const Spec& spec, const Host& host, const Command& command) {
  bool may_be_script = std::ranges::any_of(
      Split("node nodejs deno bun bunx npx tsx python* uv uvx ruby perl php java go cargo", ' '),
      [&](std::string_view glob) { return GlobMatch(glob, BaseName(command.program)); });
  for (const std::string& word : std::span(command.argv).subspan(1)) {
    const bool is_operand = !word.starts_with('-') && word != "run";
    for (const std::string_view piece :
         {std::string_view(word), std::string_view(word).substr(word.find('=') + 1)}) {
      const std::string path = JoinPath("/", piece);
      if (!SandboxControls(spec, host, path)) continue;
      if (may_be_script || ResolvePath(host, path).kind != NodeKind::kDirectory) return true;
    }
    // As in `sh -c 'cd DIRECTORY && ...'`.
    if (word.find(' ') != word.npos &&
        ResolvePath(host, JoinPath("/", word)).kind == NodeKind::kAbsent &&
        (word.find(spec.project) != word.npos || word.find("/tmp/") != word.npos)) {
      return true;
    }
    may_be_script &= !is_operand;
  }
  return SandboxControls(spec, host, command.program);
}

}  // namespace

Command PlanCommand(const Spec& spec, const Host& host, std::vector<std::string> argv,
                    const std::string& directory) {
  std::string program = LocateProgram(spec, host, argv.at(0), directory);
  Command command{.program = std::move(program),
                  .argv = std::move(argv),
                  .directory = directory,
                  .environment = WithoutWritableSearchPaths(spec, host)};
  command.environment["PWD"] = directory;
  return command;
}

void RunBypass(Caller& caller, const v1::OutsideRequest::Bypass& bypass) {
  RequireWellFormed(bypass);
  const std::vector<std::string> argv(bypass.argv().begin(), bypass.argv().end());
  ApprovalRequest request{
      .kind = kBypassKind, .subject = DisplayCommand(argv), .reason = bypass.reason()};
  if (bypass.patience_seconds() != 0)
    request.patience = std::chrono::seconds(bypass.patience_seconds());
  RequireBypassAllowed(caller, request.subject);

  const SessionHost host(caller.host, *caller.spec());
  const ResolvedPath directory = ResolvePath(host, bypass.directory());
  if (directory.kind != NodeKind::kDirectory) {
    throw UserError(bypass.directory() + " exists only in the sandbox; ask from the project");
  }
  Command command = PlanCommand(*caller.spec(), host, argv, directory.path);
  command.umask = (bypass.umask() & 0077) | 0002;  // The sandbox cannot open files to everyone.
  command.merge_output = bypass.merge_output();
  if (AwaitApproval(caller, command, std::move(request))) Supervise(caller, command);
}

void RunServer(Caller& caller, const std::string& name) {
  const std::shared_ptr<const Spec> spec = caller.spec();
  const auto listed = spec->policy->outside.find(name);
  if (listed == spec->policy->outside.end() || listed->second.empty()) {
    const std::string shown = DisplayWord(name.substr(0, 200));
    caller.Refuse(kServerRule, shown, shown + " is not named in the policy's subprocesses.outside");
  }
  std::vector<std::string> argv;
  for (const std::string& word : listed->second) argv.push_back(ExpandHome(word, spec->home));
  if (argv[0].find('/') != std::string::npos) argv[0] = JoinPath(spec->project, argv[0]);

  // Not from the project, where `npx` or `python -m` would find what the sandbox left for it.
  const Command command = PlanCommand(*spec, caller.host, argv, "/");
  const std::string subject = DisplayCommand(argv);
  if (RunsWritableCode(*spec, caller.host, command)) {
    RequireBypassAllowed(caller, subject);
    const std::string reason = "the server " + name + " uses files that the sandbox can write";
    if (!AwaitApproval(caller, command,
                       {.kind = kServerKind, .subject = subject, .reason = reason})) {
      return;
    }
  }
  caller.audit.Record({.session = spec->id,
                       .kind = "approval",
                       .verdict = "allow",
                       .rule = kServerRule,
                       .subject = subject,
                       .reason = "the server " + name + " runs outside"});
  Supervise(caller, command);
}

}  // namespace agentjail::outside
