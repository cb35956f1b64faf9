#include "daemon/outside/wiring.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "policy/agents/arguments.h"
#include "policy/agents/settings.h"

namespace agentjail::outside {
namespace {

using agents::Json;
using Names = std::set<std::string>;
using StandIns = std::map<std::string, std::string>;  // Shell lines, by the program's name.

std::string BridgeProgram(const Spec& spec) {
  return JoinPath(spec.program_directory, "agentjail");
}

void AddServerNames(const Json& config, Names& names) {
  for (const auto& server : MemberAt(config, {"mcpServers"}).items()) names.insert(server.key());
}

// `--mcp-config` takes any number of files and JSON texts. Returns the index after the last, or 0.
size_t ReadClaudeFlags(const Spec& spec, const Host& host, Names& names) {
  constexpr std::string_view kFlag = "--mcp-config";
  size_t end = 0;
  bool in_list = false;
  for (size_t i = 1; i < spec.argv.size() && spec.argv[i] != "--"; ++i) {
    std::string value = spec.argv[i];
    if (value.starts_with(kFlag) && value.size() > kFlag.size()) {
      value.erase(0, kFlag.size() + 1);
      in_list = false;
    } else if (value.starts_with('-') || !in_list) {
      in_list = value == kFlag;
      continue;
    }
    end = i + 1;
    AddServerNames(Trim(value).starts_with('{')
                       ? Json::parse(value, nullptr, /*allow_exceptions=*/false)
                       : agents::ReadSettings(host, JoinPath(spec.directory, value)),
                   names);
  }
  return end;
}

// The bridges for those of the policy's servers that the agent is configured with.
Json BridgesFor(const Spec& spec, const Names& configured) {
  Json servers = Json::object();
  for (const auto& [name, argv] : spec.policy->outside) {
    if (!configured.contains(name)) continue;
    servers[name] = {{"command", BridgeProgram(spec)}, {"args", Json::array({"outside", name})}};
  }
  return servers;
}

Json RewireClaude(Spec& spec, const Host& host, Names configured) {
  AddServerNames(agents::ReadSettings(host, JoinPath(spec.project, ".mcp.json")), configured);
  if (agents::HasFlag(spec.argv, "--strict-mcp-config")) configured.clear();
  const size_t after_theirs = ReadClaudeFlags(spec, host, configured);
  Json servers = BridgesFor(spec, configured);
  if (servers.empty()) return servers;
  // The last definition of a name counts. An option follows either place, and so ends the list.
  const auto place = static_cast<std::ptrdiff_t>(std::max<size_t>(after_theirs, 1));
  spec.argv.insert(spec.argv.begin() + place,
                   "--mcp-config=" + Json{{"mcpServers", servers}}.dump());
  return servers;
}

// Returns the servers that the agent will now reach through the bridge.
Json RewireAgent(Spec& spec, const Host& host) {
  if (spec.argv.empty()) return {};
  const Names configured(spec.mcp_servers.begin(), spec.mcp_servers.end());
  if (spec.agent == "claude") return RewireClaude(spec, host, configured);
  Json servers = BridgesFor(spec, configured);
  if (spec.agent == "gemini" || servers.empty())
    return servers;  // Its pin has edited its settings.
  if (spec.agent == "copilot") {
    for (Json& server : servers) server["tools"] = Json::array({"*"});
    agents::PrependOptions(spec.argv,
                           {"--additional-mcp-config", Json{{"mcpServers", servers}}.dump()});
    return servers;
  }
  if (spec.agent != "codex") return {};
  for (const auto& [name, server] : servers.items()) {
    for (const auto& [key, value] : server.items()) {
      agents::PrependOptions(spec.argv,
                             {"-c", "mcp_servers." + name + "." + key + "=" + value.dump()});
    }
  }
  return servers;
}

// Only the policy's exact command goes outside; any other use of the program stays inside.
void AddServerStandIn(const Spec& spec, const std::string& name,
                      const std::vector<std::string>& argv, StandIns& stand_ins) {
  std::string line = "[ $# = " + std::to_string(argv.size() - 1) + " ]";
  for (size_t i = 1; i < argv.size(); ++i) {
    line += " && [ \"${" + std::to_string(i) +
            "}\" = " + ShellQuote(ExpandHome(argv[i], spec.home)) + " ]";
  }
  line += " && exec " + ShellJoin(std::array<std::string, 3>{BridgeProgram(spec), "outside", name});
  const std::string program(BaseName(argv[0]));
  if (!program.empty() && program != "." && program != "..") stand_ins[program] += line + "\n";
}

void PlaceStandIns(Preparation& preparation, const StandIns& stand_ins) {
  Spec& spec = preparation.spec;
  const std::string real = JoinPath(preparation.scratch_directory, "stand-ins");
  const std::string shown = JoinPath(kInsideDirectory, "bridges");
  const std::string search_path(Lookup(spec.environment, "PATH"));
  spec.environment["PATH"] = shown + ":" + (search_path.empty() ? "/usr/bin:/bin" : search_path);
  if (preparation.describe_only || preparation.resumed) return;
  MakeDirectories(real);
  for (const auto& [program, lines] : stand_ins) {
    // The real program is the next of that name on PATH, which its children still get whole.
    const std::string otherwise =
        "IFS=:; set -f\n"
        "for place in $PATH; do\n"
        "  program=${place:-.}/${0##*/}\n"
        "  [ -f \"$program\" ] && [ -x \"$program\" ] && ! [ \"$program\" -ef \"$0\" ] && "
        "exec \"$program\" \"$@\"\n"
        "done\n"
        "echo \"${0##*/}: not found\" >&2; exit 127\n";
    WriteFileAtomically(JoinPath(real, program), "#!/bin/sh\n" + lines + otherwise, 0700);
  }
  spec.requested_paths.push_back({.path = shown,
                                  .access = Access::kRead,
                                  .path_class = PathClass::kSelf,
                                  .backing = Backing::kOtherPath,
                                  .content = real});
}

}  // namespace

void WireUp(Preparation& preparation) {
  Spec& spec = preparation.spec;
  StandIns stand_ins;
  if (!spec.policy->outside.empty()) {
    const Json rewired = RewireAgent(spec, preparation.host);
    for (const auto& [name, argv] : spec.policy->outside) {
      if (!argv.empty() && !rewired.contains(name)) AddServerStandIn(spec, name, argv, stand_ins);
    }
  }
  if (spec.policy->desktop.clipboard_images) {
    for (const std::string program : {"xclip", "wl-paste"}) {
      stand_ins[program] =
          "exec " + ShellQuote(BridgeProgram(spec)) + " clipboard " + program + " \"$@\"\n";
    }
  }
  if (!stand_ins.empty()) PlaceStandIns(preparation, stand_ins);
}

}  // namespace agentjail::outside
