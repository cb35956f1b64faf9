#include "policy/rules/mcp.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "proto/tool.pb.h"

namespace agentjail::rules {
namespace {

struct McpName {
  std::string server;
  std::string tool;
};

// Each agent has its own way to fit a name to its model: the server "my.db" reaches the hook as
// "my_db" or "my-db". So all punctuation counts as the same.
std::string FoldPunctuation(std::string_view name, std::string_view kept = "") {
  std::string folded(name);
  for (char& c : folded) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 && std::isalnum(byte) == 0 && kept.find(c) == kept.npos) c = '_';
  }
  return folded;
}

bool FitsMcpName(std::string_view glob, std::string_view name) {
  return GlobMatch(glob, name) || (glob.find('[') == glob.npos &&
                                   GlobMatch(FoldPunctuation(glob, "*?"), FoldPunctuation(name)));
}

bool ListsServer(const Entries& globs, std::string_view server) {
  return std::ranges::any_of(globs, [&](auto& glob) { return FitsMcpName(glob.value, server); });
}

bool IsBlockedServer(const McpPolicy& mcp, std::string_view server) {
  const std::string lower = ToLower(server);
  return std::ranges::any_of(mcp.blocked,
                             [&](auto& glob) { return FitsMcpName(ToLower(glob.value), lower); });
}

// Copilot CLI joins the server and the tool with "-", which either may hold too. The shortest
// server comes first.
std::vector<McpName> ReadingsOf(const v1::ToolCall& call) {
  constexpr size_t kLongestServer = 256;
  const std::string joined = call.mcp_server() + "-" + call.mcp_tool();
  std::vector<McpName> readings = {{call.mcp_server(), call.mcp_tool()}};
  if (call.tool() != joined) return readings;
  for (size_t at = joined.find('-', call.mcp_server().size() + 1); at < kLongestServer;
       at = joined.find('-', at + 1)) {
    readings.push_back({joined.substr(0, at), joined.substr(at + 1)});
  }
  return readings;
}

std::vector<std::string_view> NamedServers(const Spec& spec) {
  const McpPolicy& mcp = spec.policy->mcp;
  std::vector<std::string_view> names(spec.mcp_servers.begin(), spec.mcp_servers.end());
  for (const auto& [name, tools] : mcp.servers) names.emplace_back(name);
  const auto add = [&](const Entries& globs) {
    for (const Entry& glob : globs) {
      if (glob.value.find_first_of("*?[") == std::string::npos) names.emplace_back(glob.value);
    }
  };
  add(mcp.blocked);
  add(mcp.allowed);
  std::ranges::for_each(mcp.managed_allowed, add);
  return names;
}

// The longest server that the user named, in the user's spelling; else one that a glob covers.
McpName ResolveMcpName(const v1::ToolCall& call, const Spec& spec) {
  const std::vector<McpName> readings = ReadingsOf(call);
  const std::vector<std::string_view> names = NamedServers(spec);
  for (auto reading = readings.rbegin(); reading != readings.rend(); ++reading) {
    if (std::ranges::count(names, reading->server) > 0) return *reading;
    const std::string folded = FoldPunctuation(reading->server);
    for (const std::string_view name : names) {
      if (FoldPunctuation(name) == folded) return {std::string(name), reading->tool};
    }
  }
  for (const McpName& reading : readings) {
    if (IsBlockedServer(spec.policy->mcp, reading.server)) return reading;
  }
  for (const McpName& reading : readings) {
    if (ListsServer(spec.policy->mcp.allowed, reading.server)) return reading;
  }
  return readings.front();
}

}  // namespace

Decision ExamineMcp(const v1::ToolCall& call, Findings& findings) {
  const Spec& spec = findings.spec();
  const McpPolicy& mcp = spec.policy->mcp;
  const McpName name = ResolveMcpName(call, spec);
  const std::string subject = name.server + "/" + name.tool;
  const std::string folded = FoldPunctuation(name.server);
  const auto is_server = [&](const std::string& one) { return FoldPunctuation(one) == folded; };
  const auto is_tool = [&](const std::string& one) {
    return FoldPunctuation(one) == FoldPunctuation(name.tool);
  };
  const auto lists_server = [&](const Entries& globs) { return ListsServer(globs, name.server); };
  const auto lists_tool = [&](const std::vector<std::string>& globs) {
    return std::ranges::any_of(globs, [&](auto& glob) { return FitsMcpName(glob, name.tool); });
  };

  findings.Report({"mcp", subject});
  if (IsBlockedServer(mcp, name.server)) findings.Report({"mcp-blocked", name.server});
  if (!std::ranges::all_of(mcp.managed_allowed, lists_server)) {
    findings.Report({"mcp-not-allowed", name.server});
  } else if (!lists_server(mcp.allowed) && std::ranges::none_of(spec.mcp_servers, is_server)) {
    findings.Report({mcp.allowed.empty() ? "mcp-unlisted" : "mcp-not-allowed", name.server});
  }
  for (const auto& [server, tools] : mcp.servers) {
    if (!is_server(server)) continue;
    if (lists_tool(tools.blocked_tools)) {
      findings.Report({"mcp-tool-blocked", subject});
    } else if (lists_tool(tools.ask_tools)) {
      findings.Report({"mcp-tool-ask", subject});
    } else if (!tools.allowed_tools.empty() && std::ranges::none_of(tools.allowed_tools, is_tool)) {
      findings.Report({"mcp-tool-not-allowed", subject});
    }
  }
  return findings.Strictest("mcp_policy/allowed");
}

}  // namespace agentjail::rules
