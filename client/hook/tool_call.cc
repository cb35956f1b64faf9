#include "client/hook/tool_call.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/tool.pb.h"

namespace agentjail::hook {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestMcpArgument = 4096;
constexpr size_t kLongestOutputLine = 1024;
constexpr size_t kMaxRefusalBytes = 16384;

constexpr std::string_view kPatchHeaders[] = {
    "*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"};

// In lower case: what programs print for the errors that the sandbox gives.
constexpr std::string_view kRefusalSigns[] = {"permission denied",
                                              "read-only file system",
                                              "not permitted",
                                              "resource busy",
                                              "eacces",
                                              "erofs",
                                              "eperm",
                                              "ebusy",
                                              "accessdenied",
                                              "could not lock config",
                                              "could not write config",
                                              "unable to write upstream",
                                              "resolve",
                                              "resolution",
                                              "not known",
                                              "enotfound",
                                              "eai_again",
                                              "getaddrinfo",
                                              "no such host",
                                              "unknownhost",
                                              "unknown host",
                                              "nxdomain",
                                              "dns error",
                                              "bad address",
                                              "fetch failed",
                                              "connection refused",
                                              "econnrefused",
                                              "connection reset",
                                              "econnreset",
                                              "failed to connect",
                                              "couldn't connect",
                                              "unreachable",
                                              "empty reply",
                                              "no such file"};

std::vector<std::string_view> Subjects(const Tool& tool, const Json& arguments) {
  if (tool.kind == ToolKind::kPatch && arguments.is_text()) return {arguments.text()};
  std::vector<std::string_view> subjects;
  for (const std::string_view key : tool.subject) {
    if (key.empty()) continue;
    Json value = arguments[key];
    if (tool.kind == ToolKind::kFetch && value.is_object()) value = value["url"];
    const bool may_be_list =
        tool.optional || tool.kind == ToolKind::kSearch || tool.kind == ToolKind::kList;
    if (!value.is_text() && !may_be_list) continue;
    for (const std::string_view text : value.Texts()) subjects.push_back(text);
  }
  return subjects;
}

void AddPath(std::string_view path, v1::ToolCall& call) {
  if (path.find('\0') != kNowhere) throw UserError("a path in the payload holds a NUL byte");
  call.add_paths(std::string(path));
}

void AddPatchedPaths(std::string_view patch, v1::ToolCall& call) {
  while (!patch.empty()) {
    const std::string_view line = patch.substr(0, patch.find('\n'));
    patch.remove_prefix(std::min(patch.size(), line.size() + 1));
    const std::string_view trimmed = Trim(line);
    for (const std::string_view header : kPatchHeaders) {
      if (trimmed.starts_with(header)) AddPath(Trim(trimmed.substr(header.size())), call);
    }
  }
}

// Gemini's fetch tool takes prose with the addresses in it.
void AddUrls(std::string_view text, v1::ToolCall& call) {
  constexpr std::string_view kGaps = " \t\r\n";
  if (text.find_first_of(kGaps) == kNowhere) return call.add_urls(std::string(text));
  for (size_t mark = text.find("://"); mark != kNowhere; mark = text.find("://")) {
    const size_t start = text.find_last_of(" \t\r\n\"'(<[`", mark) + 1;
    const size_t end = std::min(text.find_first_of(kGaps, mark), text.size());
    const std::string_view url = text.substr(start, end - start);
    call.add_urls(std::string(url.substr(0, url.find_last_not_of(".,;!?)>]\"'`") + 1)));
    text.remove_prefix(end);
  }
}

// The directory at which a pattern such as "/etc/**/*.conf" starts to match.
std::string_view FixedPart(std::string_view pattern) {
  const size_t wildcard = pattern.find_first_of("*?[{");
  if (wildcard == kNowhere) return pattern;
  const size_t slash = pattern.rfind('/', wildcard);
  return slash == kNowhere ? "." : pattern.substr(0, std::max<size_t>(slash, 1));
}

void AddSearchRoots(const Tool& tool, const Json& arguments, v1::ToolCall& call) {
  std::vector<std::string_view> roots = Subjects(tool, arguments);
  if (roots.empty()) roots.emplace_back(".");
  const std::string_view below =
      tool.kind == ToolKind::kList ? FixedPart(arguments["pattern"].text()) : "";
  for (std::string_view root : roots) {
    root = root.empty() ? "." : FixedPart(root);
    AddPath(below.empty() || below == "." ? std::string(root) : JoinPath(root, below), call);
  }
}

void DescribeOwnTool(const Tool& tool, const Json& arguments, v1::ToolCall& call) {
  if (tool.kind == ToolKind::kSearch || tool.kind == ToolKind::kList) {
    call.set_kind(tool.kind == ToolKind::kSearch ? v1::ToolCall::SEARCH : v1::ToolCall::LIST);
    return AddSearchRoots(tool, arguments, call);
  }
  const std::vector<std::string_view> subjects = Subjects(tool, arguments);
  if (subjects.empty()) {
    throw UserError("the payload's " + call.tool() + " call has no string '" +
                    std::string(tool.subject[0]) + "'");
  }
  switch (tool.kind) {
    case ToolKind::kShell:
      call.set_kind(v1::ToolCall::SHELL);
      call.set_command(std::string(subjects[0]));
      if (const auto moved = arguments[tool.directory].text(); !moved.empty()) {
        call.set_directory(JoinPath(call.directory(), moved));
      }
      break;
    case ToolKind::kPatch:
      call.set_kind(v1::ToolCall::WRITE);
      for (const std::string_view patch : subjects) AddPatchedPaths(patch, call);
      break;
    case ToolKind::kFetch:
      call.set_kind(v1::ToolCall::FETCH);
      for (const std::string_view text : subjects) AddUrls(text, call);
      break;
    case ToolKind::kSkill:
      call.set_kind(v1::ToolCall::SKILL);
      call.set_skill(std::string(subjects[0]));
      break;
    default:
      call.set_kind(tool.kind == ToolKind::kRead ? v1::ToolCall::READ : v1::ToolCall::WRITE);
      for (const std::string_view path : subjects) AddPath(path, call);
  }
}

bool ReadsLikeRefusal(std::string_view line) {
  const std::string lower = ToLower(line);
  return std::ranges::any_of(kRefusalSigns,
                             [&](std::string_view sign) { return lower.find(sign) != kNowhere; });
}

// Some programs name the path or host on the line before or after the error.
void AppendRefusalLines(std::string_view output, std::string& found) {
  if (!ReadsLikeRefusal(output)) return;
  const std::vector<std::string_view> lines = Split(output, '\n');
  size_t next = 0;
  for (size_t i = 0; i < lines.size() && found.size() < kMaxRefusalBytes; ++i) {
    if (!ReadsLikeRefusal(lines[i])) continue;
    for (next = std::max(next, i == 0 ? 0 : i - 1); next <= i + 1 && next < lines.size(); ++next) {
      found.append(lines[next].substr(0, kLongestOutputLine)).append("\n");
    }
  }
}

}  // namespace

void DescribeCall(const Adapter& adapter, const Event& event, v1::ToolCall& call) {
  if (event.tool.empty()) {
    throw UserError("the payload names no tool; is it from " + std::string(adapter.agent) +
                    "? Name the agent with --agent");
  }
  call.set_agent(std::string(adapter.agent));
  call.set_tool(std::string(event.tool));
  call.set_call_id(std::string(event.call_id));
  call.set_agent_session(std::string(event.session));
  call.set_directory(event.directory.starts_with('/') ? std::string(event.directory)
                                                      : ToValidUtf8(NormalizePath(JoinPath(
                                                            CurrentDirectory(), event.directory))));
  const auto fits = [&](const Tool& tool) {
    return tool.name == event.tool && (!tool.optional || !Subjects(tool, event.arguments).empty());
  };
  if (!event.mcp_server.empty()) {
    call.set_kind(v1::ToolCall::MCP);
    call.set_mcp_server(std::string(event.mcp_server));
    call.set_mcp_tool(std::string(event.mcp_tool));
    call.set_mcp_arguments(event.arguments.Abridged(kLongestMcpArgument));
  } else if (const auto tool = std::ranges::find_if(adapter.tools, fits);
             tool != adapter.tools.end()) {
    DescribeOwnTool(*tool, event.arguments, call);
  }
  if (call.ByteSizeLong() > kMaxCallBytes) {
    throw UserError("the call is larger than the limit of " + std::to_string(kMaxCallBytes) +
                    " bytes; split it, or write the text with the file tool");
  }
}

std::string RefusalLines(const Event& event, const v1::ToolCall& call) {
  std::string found;
  for (const std::string_view text : event.error.Texts()) AppendRefusalLines(text, found);
  // What a file tool returns is the file's content, which is neither an error nor ours to send.
  if (call.kind() == v1::ToolCall::SHELL || call.kind() == v1::ToolCall::MCP) {
    for (const std::string_view text : event.result.Texts()) AppendRefusalLines(text, found);
  }
  return ToValidUtf8(found);
}

}  // namespace agentjail::hook
