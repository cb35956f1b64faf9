#include "client/hook/hook.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/hook_files.h"
#include "base/outside_channel.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/hook/adapter.h"
#include "client/hook/tool_call.h"
#include "client/rpc/connect.h"
#include "proto/tool.pb.h"

namespace agentjail {
namespace hook {
namespace {

// Agents wait 30 seconds or more, and most then run the call unjudged. The alarm covers whatever
// else may hang, such as input that never ends.
constexpr std::chrono::seconds kDaemonTimeout{6};
constexpr unsigned kDeadlineSeconds = 8;

// No further round of waiting for a person starts after this, so the last ends within 20 seconds.
constexpr std::chrono::seconds kApprovalPatience{13};

constexpr std::string_view kUsage =
    R"(usage: agentjail-hook [--agent NAME] [--socket PATH] [--unreachable MODE]

Reads one hook event of a coding agent, as JSON on standard input, and answers with agentjail's
verdict in that agent's format. Any failure denies the call.

  --agent NAME         claude (the default), codex, copilot, cursor or gemini
  --socket PATH        the sandbox's agent socket; the launcher sets this
  --unreachable MODE   the policy's daemon_unreachable; the launcher sets this too
)";

struct Options {
  const Adapter* adapter = &kClaude;
  std::string socket;
  std::string unreachable;
};

struct Response {
  std::string output;
  std::string error;
  int status = 0;
};

// Fills `options` as it goes, so that a later mistake is reported in the right dialect.
void ParseOptions(std::span<const std::string> arguments, Options& options) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t equals = arguments[i].find('=');
    const std::string flag = arguments[i].substr(0, equals);
    if (flag != "--agent" && flag != "--socket" && flag != "--unreachable") {
      throw UserError("unknown argument '" + flag + "'; see agentjail-hook --help");
    }
    std::string value;
    if (equals != std::string::npos) {
      value = arguments[i].substr(equals + 1);
    } else if (++i < arguments.size()) {
      value = arguments[i];
    }
    if (value.empty()) throw UserError(flag + " needs a value");
    if (flag == "--agent") options.adapter = &AdapterFor(value);
    if (flag == "--socket") options.socket = value;
    if (flag == "--unreachable") options.unreachable = value;
  }
}

// A denial is said three ways (JSON, standard error, exit status), since agents differ in which
// they heed.
Response Respond(const Adapter& adapter, Answer answer, const std::string& reason) {
  Response response{.output = adapter.answer(answer, reason)};
  if (!response.output.empty()) response.output += '\n';
  if (answer == Answer::kDeny) {
    response.error = Printable(reason) + "\n";
    response.status = adapter.deny_status;
  }
  return response;
}

Response Failure(const Adapter& adapter, std::string_view cause) {
  return Respond(adapter, Answer::kDeny,
                 "agentjail could not judge this call, so it is denied: " + std::string(cause));
}

// Safe in a signal handler.
int Send(const Response& response) {
  const auto send = [](int fd, const std::string& text) {
    return text.empty() || write(fd, text.data(), text.size()) == std::ssize(text);
  };
  const bool sent = send(STDOUT_FILENO, response.output);
  send(STDERR_FILENO, response.error);
  return sent ? response.status : 2;
}

// Sends `response` and exits, unless this is destroyed in time.
class Deadline {
 public:
  explicit Deadline(Response response) : response_(std::move(response)) {
    current = &response_;
    std::signal(SIGPIPE, SIG_IGN);  // Dying of a signal would let the call run.
    std::signal(SIGALRM, [](int) { _exit(Send(*current)); });
    alarm(kDeadlineSeconds);
  }
  Deadline(const Deadline&) = delete;
  ~Deadline() { alarm(0); }

 private:
  static inline const Response* current = nullptr;
  Response response_;
};

// The sandbox's own socket, or "" outside any.
std::string AgentSocket(const Options& options) {
  if (!options.socket.empty()) return options.socket;
  return InsideSandbox() ? InsidePath(kInsideSocket) : "";
}

// The policy's `daemon_unreachable`, as the daemon last noted it.
std::string FallbackMode(const Options& options) {
  if (!options.unreachable.empty() || !AgentSocket(options).empty()) return options.unreachable;
  const auto note = ReadFile(JoinPath(StateDirectory(HomeDirectory()), kHookFallbackFile), 4096);
  if (!note) return "deny";
  const Json fields = Json::Parse(*note);
  if (fields["version"].Abridged(0) != "1") return "deny";
  return std::string(fields["daemon_unreachable"].text());
}

// With no daemon there is no parser, so `degraded` refuses whatever so much as names agentjail.
bool NamesAgentjail(const v1::ToolCall& call) {
  const auto is_state = [&](const std::string& path) {
    return JoinPath(call.directory(), path).find("/.agentjail") != std::string::npos;
  };
  return call.command().find("agentjail") != std::string::npos || is_state(".") ||
         std::ranges::any_of(call.paths(), is_state);
}

Response WithoutDaemon(const Options& options, const v1::ToolCall& call, std::string_view cause) {
  const Adapter& adapter = *options.adapter;
  const std::string mode = FallbackMode(options);
  if (mode != "allow" && (mode != "degraded" || NamesAgentjail(call))) {
    return Failure(adapter, cause);
  }
  Response response = Respond(adapter, Answer::kSilence, "");
  response.error = "agentjail-hook: this call passes unjudged (daemon_unreachable: " + mode +
                   "): " + Printable(cause) + "\n";
  return response;
}

Answer AnswerTo(const v1::EvaluateReply& reply, const Event& event) {
  switch (reply.verdict()) {
    case v1::EvaluateReply::ALLOW:
      return Answer::kSilence;
    case v1::EvaluateReply::APPROVE:
      return Answer::kApprove;
    case v1::EvaluateReply::ASK:
      return event.can_ask ? Answer::kAsk : Answer::kDeny;
    default:
      return Answer::kDeny;
  }
}

DaemonConnection Connect(const std::string& agent_socket) {
  if (!agent_socket.empty()) return ConnectToAgentSocket(agent_socket);
  try {
    return ConnectToControl();
  } catch (const UserError& error) {
    throw DaemonUnreachable(error.what());
  }
}

Response BeforeTool(const Options& options, const Event& event) {
  const Adapter& adapter = *options.adapter;
  v1::EvaluateRequest request;
  DescribeCall(adapter, event, *request.mutable_call());
  request.set_can_ask(event.can_ask);
  request.set_may_skip_ask_for_writes(event.may_skip_ask_for_writes);
  request.set_pinned(!options.socket.empty());

  const std::string socket = AgentSocket(options);
  if (socket.empty()) {
    DescribeCaller(*request.mutable_context());
    const std::string_view project = event.project.empty() ? event.directory : event.project;
    if (project.starts_with('/')) request.mutable_context()->set_directory(std::string(project));
  }
  const char* method =
      socket.empty() ? "/agentjail.v1.Control/Evaluate" : "/agentjail.v1.Agent/Evaluate";
  v1::EvaluateReply reply;
  try {
    const auto limit = std::chrono::steady_clock::now() + kApprovalPatience;
    CallDaemon(Connect(socket), method, request, reply, kDaemonTimeout);
    while (reply.rule() == kAwaitingApprovalRule && std::chrono::steady_clock::now() < limit) {
      alarm(kDeadlineSeconds);
      CallDaemon(Connect(socket), method, request, reply, kDaemonTimeout);
    }
  } catch (const DaemonUnreachable& error) {
    // A call that waits for a person does not pass because the daemon went away.
    if (reply.rule() != kAwaitingApprovalRule) {
      return WithoutDaemon(options, request.call(), error.what());
    }
  }
  return Respond(adapter, AnswerTo(reply, event), reply.reason());
}

// `curl -s` and `wget -q` print no error, and a pipe or the agent may hide their exit status.
bool MayFailSilently(const v1::ToolCall& call) {
  return call.command().find("curl ") != std::string::npos ||
         call.command().find("wget ") != std::string::npos;
}

// The call is over, so a failure here has nothing to deny.
Response AfterTool(const Options& options, const Event& event) try {
  v1::ExplainRequest request;
  DescribeCall(*options.adapter, event, *request.mutable_call());
  request.set_output(RefusalLines(event, request.call()));
  const bool may_have_failed =
      !request.output().empty() || event.error || MayFailSilently(request.call());
  const std::string socket = may_have_failed ? AgentSocket(options) : "";
  if (socket.empty()) return {};

  v1::ExplainReply reply;
  CallDaemon(ConnectToAgentSocket(socket), "/agentjail.v1.Agent/Explain", request, reply,
             kDaemonTimeout);
  if (reply.explanation().empty()) return {};
  return {.output = options.adapter->add_context(event, reply.explanation()) + "\n"};
} catch (const std::exception& error) {
  return {.error = "agentjail-hook: " + Printable(error.what()) + "\n"};
}

Response Handle(const Options& options) {
  const Deadline deadline(Failure(
      *options.adapter, "the hook timed out; the user can look with `agentjailctl doctor`"));
  const Json payload = Json::Parse(ReadAll(STDIN_FILENO, kMaxPayloadBytes, "the payload"));
  if (!payload.is_object()) throw UserError("the payload is not a JSON object");
  const Event event = options.adapter->read(payload);
  if (event.moment == Moment::kBeforeTool) return BeforeTool(options, event);
  if (event.moment == Moment::kAfterTool) return AfterTool(options, event);
  return {};
}

}  // namespace
}  // namespace hook

int RunHook(std::span<const std::string> arguments) {
  if (arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h")) {
    return hook::Send({.output = std::string(hook::kUsage)});
  }
  hook::Options options;
  try {
    hook::ParseOptions(arguments, options);
    return hook::Send(hook::Handle(options));
  } catch (const std::exception& error) {
    return hook::Send(hook::Failure(*options.adapter, error.what()));
  }
}

}  // namespace agentjail
