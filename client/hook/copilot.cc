// Copilot CLI. Its payloads do not name their event.
#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace copilot {
namespace {

constexpr Tool kTools[] = {
    {"bash", ToolKind::kShell, {"command"}},
    {"powershell", ToolKind::kShell, {"command"}},
    {"view", ToolKind::kRead, {"path"}},
    {"create", ToolKind::kWrite, {"path"}},
    {"edit", ToolKind::kWrite, {"path"}},
    {"str_replace_editor", ToolKind::kWrite, {"path"}},
    {"apply_patch", ToolKind::kPatch, {"input", "patch"}},
    {"grep", ToolKind::kSearch, {"path", "paths"}},
    {"rg", ToolKind::kSearch, {"path", "paths"}},
    {"glob", ToolKind::kList, {"path", "paths"}},
    {"web_fetch", ToolKind::kFetch, {"url"}},
    {"skill", ToolKind::kSkill, {"skill"}},
};

// Under a PascalCase event, Copilot uses Claude Code's tool names.
constexpr std::pair<std::string_view, std::string_view> kPascalNames[] = {
    {"Bash", "bash"}, {"Read", "view"}, {"Write", "create"},       {"Edit", "edit"},
    {"Grep", "grep"}, {"Glob", "glob"}, {"WebFetch", "web_fetch"}, {"Skill", "skill"},
};

Moment MomentOf(const Json& payload) {
  if (payload["toolResult"] || payload["error"]) return Moment::kAfterTool;
  if (payload["hookName"].text() == "permissionRequest") return Moment::kOther;
  const bool is_about_session =
      payload["sessionId"] && !payload["toolName"] && !payload["toolArgs"];
  return is_about_session ? Moment::kOther : Moment::kBeforeTool;
}

Event ReadPascalCase(const Json& payload) {
  Event event = ReadCommonFields(payload, "PostToolUse");
  event.result = payload["tool_result"];
  for (const auto& [pascal, own] : kPascalNames) {
    if (event.tool == pascal) event.tool = own;
  }
  return event;
}

Event ReadCamelCase(const Json& payload) {
  return {.moment = MomentOf(payload),
          .tool = payload["toolName"].text(),
          .arguments = payload["toolArgs"],
          .result = payload["toolResult"],
          .error = payload["error"],
          .directory = payload["cwd"].text(),
          .session = payload["sessionId"].text()};
}

// A shell's result is a "success" whatever its exit status, which ends the text.
bool ShellFailed(const Json& result) {
  const std::string_view text = result["textResultForLlm"].text();
  return text.find("completed with exit code ") != text.npos && !text.ends_with(" exit code 0>");
}

Event Read(const Json& payload) {
  Event event = payload["hook_event_name"] ? ReadPascalCase(payload) : ReadCamelCase(payload);
  if (event.arguments.text().starts_with('{'))
    event.arguments = Json::Parse(event.arguments.text());
  if (event.tool == "edit" && event.arguments.is_text()) event.tool = "apply_patch";
  if (event.tool == "str_replace_editor" && event.arguments["command"].text() == "view") {
    event.tool = "view";
  }
  if (!event.error && ShellFailed(event.result)) event.error = Json::FromText("the command failed");
  SplitMcpName(event, "", "-");
  return event;
}

std::string Reply(Answer answer, std::string_view reason) {
  if (answer == Answer::kSilence) return "";
  return JsonObject({{"permissionDecision", NameOf(answer)}, {"permissionDecisionReason", reason}});
}

std::string AddContext(const Event& /*event*/, std::string_view text) {
  return JsonObject({{"additionalContext", text}});
}

}  // namespace
}  // namespace copilot

constinit const Adapter kCopilot{"copilot", copilot::kTools, copilot::Read, copilot::Reply,
                                 copilot::AddContext};

}  // namespace agentjail::hook
