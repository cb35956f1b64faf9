#include "client/hook/adapter.h"

#include "base/error.h"

namespace agentjail::hook {
namespace {

constexpr const Adapter* kAdapters[] = {&kClaude, &kCodex, &kCopilot, &kCursor, &kGemini};

std::string HookSpecificOutput(const std::string& object) {
  return R"({"hookSpecificOutput":)" + object + "}";
}

}  // namespace

const Adapter& AdapterFor(std::string_view agent) {
  if (agent == "claude-code") return kClaude;
  std::string known;
  for (const Adapter* adapter : kAdapters) {
    if (adapter->agent == agent) return *adapter;
    known.append(known.empty() ? "" : ", ").append(adapter->agent);
  }
  throw UserError("unknown agent '" + std::string(agent) + "'; use one of " + known);
}

Event ReadCommonFields(const Json& payload, std::string_view after_event) {
  Event event{.name = payload["hook_event_name"].text(),
              .tool = payload["tool_name"].text(),
              .arguments = payload["tool_input"],
              .result = payload["tool_response"],
              .error = payload["error"],
              .directory = payload["cwd"].text(),
              .session = payload["session_id"].text(),
              .call_id = payload["tool_use_id"].text()};
  // Another agent's name for the event must not read as "nothing to judge".
  const bool is_before = event.name.empty() || event.name == "PreToolUse" ||
                         event.name == "BeforeTool" || event.name == "preToolUse";
  if (is_before) event.moment = Moment::kBeforeTool;
  if (event.name.starts_with(after_event)) event.moment = Moment::kAfterTool;
  return event;
}

std::string AnswerLikeClaude(Answer answer, std::string_view reason) {
  if (answer == Answer::kSilence) return "";
  return HookSpecificOutput(JsonObject({{"hookEventName", "PreToolUse"},
                                        {"permissionDecision", NameOf(answer)},
                                        {"permissionDecisionReason", reason}}));
}

std::string AddContextLikeClaude(const Event& event, std::string_view text) {
  return HookSpecificOutput(
      JsonObject({{"hookEventName", event.name}, {"additionalContext", text}}));
}

void SplitMcpName(Event& event, std::string_view prefix, std::string_view separator) {
  if (!event.tool.starts_with(prefix)) return;
  const std::string_view rest = event.tool.substr(prefix.size());
  const size_t end = rest.find(separator, 1);
  if (end == std::string_view::npos && prefix.empty()) return;
  event.mcp_server = rest.substr(0, end);
  event.mcp_tool = end == std::string_view::npos ? "" : rest.substr(end + separator.size());
}

std::string_view NameOf(Answer answer) {
  if (answer == Answer::kDeny) return "deny";
  return answer == Answer::kAsk ? "ask" : "allow";
}

}  // namespace agentjail::hook
