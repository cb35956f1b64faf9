#include "client/netproxy/netproxy.h"

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

constexpr char kNetproxyName[] = "agentjail-netproxy";
constexpr char kNetproxyUsage[] = R"(Usage: agentjail-netproxy [--addr HOST:PORT] [--policy PATH]

Deprecated. Serves a CONNECT proxy that enforces the host allowlist, until it is stopped.

  --addr HOST:PORT   a loopback address (default 127.0.0.1:9100)
  --policy PATH      use this file instead of ~/.agentjail/policy.yaml
)";

struct NetproxyFlags {
  std::string address = "127.0.0.1:9100";
  std::string policy_file;
  bool help = false;
};

NetproxyFlags ParseNetproxyFlags(std::span<const std::string> arguments) {
  NetproxyFlags flags;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--help" || word == "-h") return {.help = true};
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name != "--addr" && name != "--policy") {
      throw ExitError(2, "unknown argument " + word + "; --help lists the flags");
    }
    std::string& value = name == "--addr" ? flags.address : flags.policy_file;
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else {
      value = ++i < arguments.size() ? arguments[i] : "";
    }
    if (value.empty()) throw ExitError(2, name + " needs a value; --help lists the flags");
  }
  return flags;
}

// An unconfined launch of this process gives the proxy a session: audit rows, policy reloads, a
// life across the daemon's restarts, and an end.
v1::LaunchRequest NetproxyRequest(const NetproxyFlags& flags) {
  v1::LaunchRequest request = NewLaunchRequest();
  v1::Context& context = *request.mutable_context();
  if (!flags.policy_file.empty()) {
    context.set_policy_file(JoinPath(context.directory(), flags.policy_file));
  }
  v1::FlagSetting& setting = *context.add_settings();
  setting.set_flag(kNetproxyName);
  setting.set_key("sandbox.enabled");
  setting.set_value("false");
  request.add_argv(kNetproxyName);
  request.set_program(JoinPath(ProgramDirectory(), kNetproxyName));
  request.set_proxy_address(flags.address);
  return request;
}

}  // namespace

int RunNetproxy(std::span<const std::string> arguments) {
  const NetproxyFlags flags = ParseNetproxyFlags(arguments);
  if (flags.help) {
    std::fputs(kNetproxyUsage, stdout);
    return 0;
  }
  if (InsideSandbox()) throw UserError("this is a sandbox, whose allowlist needs no proxy");
  const v1::LaunchReply reply = RequestLaunch(NetproxyRequest(flags));
  if (reply.spec().has_confinement()) {
    throw UserError("the policy requires the sandbox; use `agentjail run` instead");
  }
  sigset_t stop;
  sigemptyset(&stop);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&stop, signal);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
  Enter(reply.spec());
  PrintNotices(kNetproxyName, reply.spec());
  PrintDiagnostic(kNetproxyName,
                  "warning: this proxy is deprecated and confines nothing; `agentjail run` "
                  "enforces the allowlist for every program");
  PrintDiagnostic(kNetproxyName, "listening on " + flags.address);
  int received = 0;
  sigwait(&stop, &received);
  return 0;
}

}  // namespace agentjail
