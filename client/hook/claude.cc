// Claude Code. Copilot CLI also runs the hooks in .claude/settings.json, with these tool names but
// its own names for arguments and MCP tools.
#include <cstdlib>

#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace claude {
namespace {

constexpr bool kOptional = true;

constexpr Tool kTools[] = {
    {"Bash", ToolKind::kShell, {"command"}},
    {"PowerShell", ToolKind::kShell, {"command"}},
    {"Monitor", ToolKind::kShell, {"command"}, "", kOptional},
    {"Monitor", ToolKind::kFetch, {"ws"}, "", kOptional},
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
    // These send a local file away, run one, or save one.
    {"Artifact", ToolKind::kRead, {"file_path", "file_paths"}, "", kOptional},
    {"Artifact", ToolKind::kWrite, {"out_dir"}, "", kOptional},
    {"Projects", ToolKind::kRead, {"local_path"}, "", kOptional},
    {"SendUserFile", ToolKind::kRead, {"files"}, "", kOptional},
    {"SendFile", ToolKind::kRead, {"files"}, "", kOptional},
    {"SendUserMessage", ToolKind::kRead, {"attachments"}, "", kOptional},
    {"Workflow", ToolKind::kRead, {"scriptPath"}, "", kOptional},
    {"LSP", ToolKind::kRead, {"filePath"}, "", kOptional},
};

Event Read(const Json& payload) {
  Event event = ReadCommonFields(payload, "PostToolUse");
  if (!event.result) event.result = payload["tool_result"];
  if (const char* project = std::getenv("CLAUDE_PROJECT_DIR")) event.project = project;
  // For a file on its own list of sensitive ones, its question replaces ours, and this mode then
  // answers that. The list changes with each version.
  event.may_skip_ask_for_writes = payload["permission_mode"].text() == "bypassPermissions";
  if (event.tool == "Edit" && event.arguments.is_text()) event.tool = "apply_patch";
  SplitMcpName(event, "", "-");
  SplitMcpName(event, "mcp__", "__");
  if (event.tool.starts_with("ReadMcpResource")) {
    event.mcp_server = event.arguments["server"].text();
    event.mcp_tool = event.tool;
  }
  return event;
}

}  // namespace
}  // namespace claude

constinit const Adapter kClaude{"claude", claude::kTools, claude::Read, AnswerLikeClaude,
                                AddContextLikeClaude};

}  // namespace agentjail::hook
