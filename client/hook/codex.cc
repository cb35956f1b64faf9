// Codex. It has no "ask", and takes an explicit "allow" for a failure of the hook.
#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace codex {
namespace {

constexpr Tool kTools[] = {
    {"Bash", ToolKind::kShell, {"command"}},
    {"apply_patch", ToolKind::kPatch, {"command", "input", "patch"}},
    {"view_image", ToolKind::kRead, {"path"}},
};

Event Read(const Json& payload) {
  Event event = ReadCommonFields(payload, "PostToolUse");
  event.can_ask = false;
  SplitMcpName(event, "mcp__", "__");
  return event;
}

std::string Reply(Answer answer, std::string_view reason) {
  return answer == Answer::kApprove ? "" : AnswerLikeClaude(answer, reason);
}

}  // namespace
}  // namespace codex

constinit const Adapter kCodex{"codex", codex::kTools, codex::Read, codex::Reply,
                               AddContextLikeClaude};

}  // namespace agentjail::hook
