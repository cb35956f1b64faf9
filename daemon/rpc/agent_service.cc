#include "daemon/rpc/agent_service.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/stubs/common.h>
#include <google/protobuf/wire_format_lite.h>
#include <spdlog/spdlog.h>

#include "base/error.h"
#include "daemon/agents/evaluate.h"
#include "daemon/audit/audit_log.h"
#include "daemon/sandbox/sandboxes.h"
#include "proto/tool.pb.h"

namespace agentjail {
namespace {

constexpr std::string_view kAgentMethods = "/agentjail.v1.Agent/";

// An empty string takes two bytes to send and some sixty to hold.
constexpr size_t kMaxRequestParts = 200000;

// The strings and messages in `bytes` and, `depth` levels down, in those.
size_t CountParts(std::string_view bytes, int depth) {
  using google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  size_t count = 0;
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) break;
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length)) break;
    const std::string_view part = bytes.substr(input.CurrentPosition(), length);
    count += 1 + (depth > 0 ? CountParts(part, depth - 1) : 0);
    if (count > kMaxRequestParts || !input.Skip(length)) break;
  }
  return count;
}

template <typename Request>
GrpcAnswer AnswerWith(const GrpcCall& call, const auto& handler) {
  if (call.message.size() > 2 * kMaxRequestParts &&
      CountParts(call.message, 1) > kMaxRequestParts) {
    return {GrpcAnswer::kResourceExhausted, "a request may hold 200,000 items; send fewer"};
  }
  Request request;
  if (!request.ParseFromString(call.message)) {
    return {GrpcAnswer::kInvalidArgument, "the request is malformed"};
  }
  return {GrpcAnswer::kOk, handler(request).SerializeAsString()};
}

GrpcAnswer AnswerAgent(Daemon& daemon, const AgentCaller& caller, const GrpcCall& call) try {
  if (!call.method.starts_with(kAgentMethods)) {
    return {GrpcAnswer::kPermissionDenied,
            "this call needs the control socket and the content of control.token"};
  }
  const std::string_view method = std::string_view(call.method).substr(kAgentMethods.size());
  if (method == "Evaluate") {
    return AnswerWith<v1::EvaluateRequest>(call, [&](const auto& request) {
      return EvaluateToolCall(daemon, *daemon.sandboxes.SpecOf(caller.sandbox), request);
    });
  }
  if (method == "Explain") {
    return AnswerWith<v1::ExplainRequest>(call, [&](const auto& request) {
      return ExplainFailure(daemon, *daemon.sandboxes.SpecOf(caller.sandbox), request);
    });
  }
  if (method == "Narrow") {
    return AnswerWith<v1::LaunchRequest>(call, [&](const auto& request) {
      return daemon.sandboxes.Narrow(caller.sandbox, request, caller.pid);
    });
  }
  return {GrpcAnswer::kUnimplemented, "this daemon has no such call"};
} catch (const UserError& error) {
  return {GrpcAnswer::kFailedPrecondition, error.what()};
} catch (const std::exception& error) {
  spdlog::error("a call failed: {}", std::string_view(error.what()).substr(0, 2000));
  return {GrpcAnswer::kInternal, error.what()};
}

}  // namespace

AgentSockets::Handlers MakeAgentService(Daemon& daemon) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  // It would write a line to daemon.log for each request with invalid UTF-8.
  google::protobuf::SetLogHandler(nullptr);
#endif
  const auto throttled = [&daemon](const std::string& sandbox) {
    daemon.audit.RecordSoon(
        {.session = sandbox,
         .kind = "policy",
         .rule = "daemon/throttled",
         .subject = "agent socket",
         .reason = "this sandbox used up its share of the daemon; its calls wait"});
  };
  return {std::bind_front(AnswerAgent, std::ref(daemon)), throttled};
}

}  // namespace agentjail
