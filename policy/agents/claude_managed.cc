#include "policy/agents/claude_managed.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"

namespace agentjail::agents::claude {
namespace {

constexpr char kManagedDirectory[] = "/etc/claude-code";

}  // namespace

ManagedSource MachineSettings(const Host& host) {
  std::vector<std::string> files;
  const std::string fragments = JoinPath(kManagedDirectory, "managed-settings.d");
  for (const DirectoryEntry& entry : host.List(fragments, 1000)) {
    if (entry.name.ends_with(".json")) files.push_back(JoinPath(fragments, entry.name));
  }
  std::ranges::sort(files);
  files.insert(files.begin(), JoinPath(kManagedDirectory, "managed-settings.json"));
  ManagedSource source;
  for (const std::string& file : files) source.emplace_back(file, ReadSettings(host, file));
  return source;
}

std::optional<Obstacle> FindObstacle(const ManagedSource& source) {
  std::string restriction;
  bool wired = false;
  for (const auto& [place, managed] : source) {
    if (MemberAt(managed, {"disableAllHooks"}) == true) {
      return {{"disableAllHooks in " + place, "ask your administrator to remove it"}};
    }
    if (MemberAt(managed, {"allowManagedHooksOnly"}) == true) restriction = place;
    const std::string hooks = MemberAt(managed, {"hooks", "PreToolUse"}).dump();
    wired = wired || hooks.find("agentjail-hook") != std::string::npos;
  }
  if (restriction.empty() || wired) return std::nullopt;
  return {{"allowManagedHooksOnly in " + restriction,
           "ask your administrator to add agentjail-hook there as a PreToolUse hook"}};
}

std::string JudgeFetchedSettings(std::string_view answer) try {
  const Json whole = ParseJsonSettings(answer, "the answer");
  const auto obstacle =
      FindObstacle({{"your organisation's settings", MemberAt(whole, {"settings"})}});
  if (!obstacle) return {};
  return obstacle->cause + " turns off agentjail's hook in claude; " + obstacle->remedy;
} catch (const UserError&) {
  return {};  // Claude Code cannot use it either.
}

}  // namespace agentjail::agents::claude
