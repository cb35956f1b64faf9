// Gemini CLI. A hook cannot skip its prompt.
#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace gemini {
namespace {

constexpr Tool kTools[] = {
    {"run_shell_command", ToolKind::kShell, {"command"}, "dir_path"},
    {"read_file", ToolKind::kRead, {"file_path", "absolute_path"}},
    {"read_many_files", ToolKind::kSearch, {"include", "paths"}},
    {"write_file", ToolKind::kWrite, {"file_path"}},
    {"replace", ToolKind::kWrite, {"file_path"}},
    {"grep_search", ToolKind::kSearch, {"dir_path", "path"}},
    {"search_file_content", ToolKind::kSearch, {"dir_path", "path"}},
    {"glob", ToolKind::kList, {"dir_path", "path"}},
    {"list_directory", ToolKind::kList, {"dir_path", "path"}},
    {"web_fetch", ToolKind::kFetch, {"url", "prompt"}},
    {"activate_skill", ToolKind::kSkill, {"name"}},
};

Event Read(const Json& payload) {
  Event event = ReadCommonFields(payload, "AfterTool");
  event.error = event.result["error"];
  if (!event.error &&
      event.result["llmContent"].text().find("\nExit Code: ") != std::string::npos) {
    event.error = Json::FromText("the command failed");
  }
  SplitMcpName(event, "mcp_", "_");
  if (const Json context = payload["mcp_context"]; context["server_name"].is_text()) {
    event.mcp_server = context["server_name"].text();
    event.mcp_tool = context["tool_name"].text();
  }
  return event;
}

std::string Reply(Answer answer, std::string_view reason) {
  if (answer == Answer::kSilence || answer == Answer::kApprove) return "";
  if (answer == Answer::kDeny) return JsonObject({{"decision", "deny"}, {"reason", reason}});
  // The prompt leaves `reason` out.
  return JsonObject({{"decision", "ask"}, {"reason", reason}, {"systemMessage", reason}});
}

}  // namespace
}  // namespace gemini

constinit const Adapter kGemini{"gemini", gemini::kTools, gemini::Read, gemini::Reply,
                                AddContextLikeClaude};

}  // namespace agentjail::hook
