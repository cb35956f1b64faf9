// Claude Code. Copilot CLI also runs the hooks in .claude/settings.json, with these tool names but
// its own names for arguments and MCP tools.
#include <cstdlib>

#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace claude {
namespace {

constexpr Tool kTools[] = {
    {"Bash", ToolKind::kShell, {"command"}},
    {"Read", ToolKind::kRead, {"file_path", "path"}},
    {"Write", ToolKind::kWrite, {"file_path", "path"}},
    {"Edit", ToolKind::kWrite, {"file_path", "path"}},
    {"MultiEdit", ToolKind::kWrite, {"file_path"}},
    {"NotebookEdit", ToolKind::kWrite, {"notebook_path"}},
    {"NotebookRead", ToolKind::kRead, {"notebook_path"}},
    {"apply_patch", ToolKind::kPatch, {"command", "input", "patch"}},
    {"Grep", ToolKind::kSearch, {"path", "paths"}},
    {"Glob", ToolKind::kList, {"path", "paths"}},
    {"LS", ToolKind::kList, {"path"}},
    {"WebFetch", ToolKind::kFetch, {"url"}},
    {"Skill", ToolKind::kSkill, {"skill", "command"}},
};

Event Read(const Json& payload) {
  Event event = ReadCommonFields(payload, "PostToolUse");
  if (!event.result) event.result = payload["tool_result"];
  if (const char* project = std::getenv("CLAUDE_PROJECT_DIR")) event.project = project;
  if (event.tool == "Monitor" && event.arguments["command"]) event.tool = "Bash";
  if (event.tool == "Edit" && event.arguments.is_text()) event.tool = "apply_patch";
  SplitMcpName(event, "", "-");
  SplitMcpName(event, "mcp__", "__");
  return event;
}

}  // namespace
}  // namespace claude

constinit const Adapter kClaude{"claude", claude::kTools, claude::Read, AnswerLikeClaude,
                                AddContextLikeClaude};

}  // namespace agentjail::hook
