#include "policy/agents/merge_state.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "policy/agents/settings.h"

namespace agentjail::agents {
namespace {

// Claude Code blanks a login whose renewal was refused, which must not beat one that succeeded.
bool IsBlank(const Json& value) {
  return value == 0 || (value.is_string() && value.get_ref<const std::string&>().empty());
}

// Null stands for an absent member. Returns false at a contradiction.
bool MergeInto(Json& real, const Json& base, const Json& copy) {
  if (copy == base || copy == real) return true;
  if (real == base || (IsBlank(real) && !copy.is_null())) {
    real = copy;
    return true;
  }
  if (IsBlank(copy) && !real.is_null()) return true;
  if (!real.is_object() || !copy.is_object() || !(base.is_object() || base.is_null())) return false;
  const auto merge_member = [&](const std::string& key) {
    const bool merged = MergeInto(real[key], MemberAt(base, {key}), MemberAt(copy, {key}));
    if (real[key].is_null() && !copy.contains(key)) real.erase(key);
    return merged;
  };
  for (const auto& [key, value] : copy.items()) {
    if (value != MemberAt(base, {key}) && !merge_member(key)) return false;
  }
  for (const auto& [key, value] : base.items()) {
    if (!copy.contains(key) && !merge_member(key)) return false;
  }
  return true;
}

}  // namespace

bool IsCompleteState(std::string_view name, std::string_view text) {
  if (text.empty()) return false;
  if (!name.ends_with(".json")) return true;
  return text.front() != '\0' && (!Trim(text).starts_with('{') || Json::accept(text));
}

std::optional<std::string> MergeState(std::string_view name, const SettingsVersions& versions) {
  const auto& [base, copy, real] = versions;
  if (name.ends_with(".jsonl") || name.ends_with(".log")) {
    if (!copy.starts_with(base) || !real.starts_with(base)) return std::nullopt;
    return std::string(real).append(copy.substr(base.size()));
  }
  if (!name.ends_with(".json")) return std::nullopt;
  try {
    const Json before = ParseJsonSettings(real, name);
    Json merged = before;
    if (!MergeInto(merged, ParseJsonSettings(base, name), ParseJsonSettings(copy, name))) {
      return std::nullopt;
    }
    return merged == before ? std::string(real) : merged.dump(2) + "\n";
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace agentjail::agents
