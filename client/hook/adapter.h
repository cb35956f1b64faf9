#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "client/hook/json.h"

// An adapter translates between one agent's hook dialect and the neutral tool call.
namespace agentjail::hook {

enum class Moment { kBeforeTool, kAfterTool, kOther };

// One hook event. The views point into the payload.
struct Event {
  Moment moment = Moment::kOther;
  std::string_view name;
  std::string_view tool;
  Json arguments;
  Json result;  // After a tool: what it returned,
  Json error;   // or why it failed.
  std::string_view directory;
  std::string_view project;  // Where the agent started, if it tells.
  std::string_view session;
  std::string_view call_id;
  std::string_view mcp_server;
  std::string_view mcp_tool;
  bool can_ask = true;
  bool may_skip_ask_for_writes = false;
};

enum class ToolKind { kShell, kRead, kWrite, kPatch, kSearch, kList, kFetch, kSkill };

// One of an agent's own tools. Of several entries with one name, the first that fits counts.
struct Tool {
  std::string_view name;
  ToolKind kind;
  std::array<std::string_view, 3> subject;  // The arguments that may hold what it acts on.
  std::string_view directory;               // The argument that moves a shell, if any.
  bool optional = false;                    // Some calls act on nothing of that kind.
};

enum class Answer { kDeny, kAsk, kSilence, kApprove };

struct Adapter {
  std::string_view agent;
  std::span<const Tool> tools;
  Event (*read)(const Json& payload);

  // What to print before a tool, and to tell the model something after one.
  std::string (*answer)(Answer answer, std::string_view reason);
  std::string (*add_context)(const Event& event, std::string_view text);
  int deny_status = 2;
};

extern const Adapter kClaude;
extern const Adapter kCodex;
extern const Adapter kCopilot;
extern const Adapter kCursor;
extern const Adapter kGemini;

// Throws UserError, listing the agents, if there is none of that name.
const Adapter& AdapterFor(std::string_view agent);

// Parts of Claude Code's dialect, which the others borrow.
Event ReadCommonFields(const Json& payload, std::string_view after_event);
std::string AnswerLikeClaude(Answer answer, std::string_view reason);
std::string AddContextLikeClaude(const Event& event, std::string_view text);

// If the tool's name is `prefix`, a server, `separator` and a tool, marks the event as that call.
void SplitMcpName(Event& event, std::string_view prefix, std::string_view separator);

// "deny", "ask" or "allow".
std::string_view NameOf(Answer answer);

}  // namespace agentjail::hook
