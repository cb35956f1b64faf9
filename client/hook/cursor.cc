// Cursor, from its documentation: this has never run against the real program.
#include "client/hook/adapter.h"

namespace agentjail::hook {
namespace cursor {
namespace {

constexpr Tool kTools[] = {
    {"Shell", ToolKind::kShell, {"command"}, "working_directory"},
    {"Read", ToolKind::kRead, {"file_path", "path"}},
    {"Write", ToolKind::kWrite, {"file_path", "path"}},
    {"Edit", ToolKind::kWrite, {"file_path", "path"}},
    {"Delete", ToolKind::kWrite, {"file_path", "path"}},
    {"Grep", ToolKind::kSearch, {"file_path", "path"}},
};

void ReadMcpCall(const Json& payload, Event& event) {
  event.mcp_tool = event.tool;
  event.mcp_server = "unknown";
  for (const std::string_view key : {"command", "url", "mcp_server_name"}) {
    if (!payload[key].text().empty()) event.mcp_server = payload[key].text();
  }
  if (event.arguments.text().starts_with('{'))
    event.arguments = Json::Parse(event.arguments.text());
}

Event Read(const Json& payload) {
  Event event = ReadCommonFields(payload, "postToolUse");
  event.result = payload["tool_output"];
  event.error = payload["error_message"];
  event.session = payload["conversation_id"].text();
  if (const auto roots = payload["workspace_roots"].Texts(); !roots.empty()) {
    event.project = roots.front();
  }
  if (event.directory.empty()) event.directory = event.project;

  const bool is_shell = event.name == "beforeShellExecution";
  const bool is_mcp = event.name == "beforeMCPExecution";
  event.can_ask = is_shell || is_mcp;
  if (is_mcp) {
    event.moment = Moment::kBeforeTool;
    ReadMcpCall(payload, event);
  } else if (is_shell || event.name == "beforeReadFile") {
    event.moment = Moment::kBeforeTool;
    event.tool = is_shell ? "Shell" : "Read";
    event.arguments = payload;
  }
  return event;
}

// With `failClosed`, no output may count as a failure, so Cursor is always answered.
std::string Reply(Answer answer, std::string_view reason) {
  if (answer == Answer::kSilence) return JsonObject({{"permission", "allow"}});
  return JsonObject(
      {{"permission", NameOf(answer)}, {"user_message", reason}, {"agent_message", reason}});
}

std::string AddContext(const Event& /*event*/, std::string_view text) {
  return JsonObject({{"additional_context", text}});
}

}  // namespace
}  // namespace cursor

// Cursor reads the messages only after exit status 0.
constinit const Adapter kCursor{"cursor",      cursor::kTools,     cursor::Read,
                                cursor::Reply, cursor::AddContext, /*deny_status=*/0};

}  // namespace agentjail::hook
