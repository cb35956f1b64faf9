// Codex silently skips a hook until its hash is recorded in config.toml.
#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/codex_trust.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/text.h"
#include "client/ctl/install_parts.h"

namespace agentjail::install {
namespace {

constexpr std::string_view kTrustMark = " # agentjail's hook";

// The hook's name for Codex, as a TOML key; empty if it is not installed.
std::string KeyOf(const std::string& directory, const nlohmann::json& group) try {
  const std::string file =
      JoinPath(std::filesystem::weakly_canonical(directory).string(), "hooks.json");
  const auto hooks = ParseJsonSettings(ReadFile(file, kMaxSettingsBytes).value_or(""), file);
  const nlohmann::json& groups = MemberAt(hooks, {"hooks", "PreToolUse"});
  const auto found = std::find(groups.begin(), groups.end(), group);
  if (found == groups.end()) return "";
  const auto index = std::distance(groups.begin(), found);
  return nlohmann::json(file + ":pre_tool_use:" + std::to_string(index) + ":0").dump();
} catch (const UserError&) {
  return "";  // If the broken file is ours to change, that change reports it.
}

void RemoveTrust(std::string& text) {
  const size_t mark = text.find(kTrustMark);
  if (mark == std::string::npos) return;
  const size_t start = text.rfind('\n', mark) + 1;
  const auto remove_line = [&] {
    text.erase(start, std::min(text.find('\n', start), text.size()) + 1 - start);
  };
  const auto line_is = [&](std::string_view key) {
    return text.compare(start, key.size(), key) == 0;
  };
  remove_line();
  while (line_is("trusted_hash") || line_is("enabled")) remove_line();
}

// A table that exists, or whose parent is written as a value, cannot be appended.
bool CanAppend(const std::string& text, const std::string& key) {
  if (text.find(key.substr(1, key.size() - 2)) != std::string::npos) return false;
  return std::ranges::none_of(Split(text, '\n'), [](std::string_view line) {
    const std::string_view name = Trim(line.substr(0, line.find('=')));
    return line.find('{') != line.npos &&
           (name == "hooks" || name == "state" || name == "hooks.state");
  });
}

}  // namespace

FileChange CodexTrustChange(const std::string& directory, const nlohmann::json& group) {
  const std::string key = KeyOf(directory, group);
  const std::string header = "[hooks.state." + key + "]" + std::string(kTrustMark) + "\n";
  const std::string hash = CodexTrustHash("pre_tool_use", group);
  const auto apply = [=](std::string& text) {
    // The key holds the hook's place in the list, which changes when another is put before it.
    const auto holds = [&](const std::string& part) { return text.find(part) != text.npos; };
    if (key.empty() || (holds(hash) && holds(key))) return;
    RemoveTrust(text);
    if (!CanAppend(text, key)) {
      return Say("Codex skips the hook until you trust it: start codex and review its hooks.");
    }
    text += (text.empty() || text.ends_with('\n') ? "" : "\n") + header + "trusted_hash = \"" +
            hash + "\"\n";
  };
  return {JoinPath(directory, "config.toml"), "Codex's trust in the hook", apply, RemoveTrust};
}

}  // namespace agentjail::install
