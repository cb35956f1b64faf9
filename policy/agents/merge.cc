#include "policy/agents/merge.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "policy/agents/settings.h"
#include "policy/agents/toml.h"

namespace agentjail::agents {
namespace {

// Each edit in place reads the whole text. No person saves this many preferences at once.
constexpr size_t kMaxEditsInPlace = 64;

struct Change {
  KeyPath path;
  Json value;  // Null removes the key.
};

bool IsListOfText(const Json& value) {
  return value.is_null() || (value.is_array() && std::ranges::all_of(value, &Json::is_string));
}

// A later version of an agent may add such a key beneath one that is harmless today.
bool LooksLikeCommand(const KeyPath& path, const Json& value) {
  if (!value.is_string() && !value.is_array()) return false;
  const auto names_command = [](const std::string& key) {
    const std::string lower = ToLower(key);
    return !key.starts_with('/') &&
           (lower.ends_with("command") || lower == "cmd" || lower == "argv" || lower == "args");
  };
  return std::ranges::any_of(path, names_command) ||
         (value.is_array() && value.dump().find("\"command\":") != std::string::npos);
}

class Merger {
 public:
  Merger(const SettingsFile& file, const std::vector<std::string>& projects, Json real)
      : file_(file), projects_(projects), real_(std::move(real)) {}

  void Compare(const Json& before, const Json& after) {
    if (before == after) return;
    if ((before.is_object() || before.is_null()) && (after.is_object() || after.is_null())) {
      for (const auto& [key, value] : after.items()) Descend(key, MemberAt(before, {key}), value);
      for (const auto& [key, value] : before.items()) {
        if (!after.contains(key)) Descend(key, value, nullptr);
      }
    } else if (IsListOfText(before) && IsListOfText(after)) {
      CompareLists(before, after);
    } else if (!before.is_object() && !after.is_object() && MaySet(after)) {
      changes_.push_back({path_, after});
    } else {
      Hold(path_, after);
    }
  }

  Merge Apply(std::string_view real_text) {
    const bool is_toml = file_.name.ends_with(".toml");
    const bool in_place = is_toml || changes_.size() <= kMaxEditsInPlace;
    std::string text(real_text);
    size_t edits = 0;
    for (const auto& [path, value] : changes_) {
      if (MemberAt(real_, path) == value) continue;
      try {
        if (in_place && ++edits > kMaxEditsInPlace) throw UserError("too many changes");
        SetInTree(path, value);
        if (is_toml) {
          SetTomlKey(text, path, value);
        } else if (in_place) {
          value.is_null() ? RemoveJsonMember(text, path) : SetJsonMember(text, path, value);
        }
      } catch (const UserError&) {
        Hold(path, value);
      }
    }
    return {in_place ? std::move(text) : real_.dump(2) + "\n", std::move(held_)};
  }

 private:
  void Descend(const std::string& key, const Json& before, const Json& after) {
    path_.push_back(key);
    Compare(before, after);
    path_.pop_back();
  }

  // Item by item, so that two sessions' additions both last.
  void CompareLists(const Json& before, const Json& after) {
    const Json& real = MemberAt(real_, path_);
    if (!IsListOfText(real)) return Hold(path_, after);
    const std::set<Json> old_items(before.begin(), before.end());
    const std::set<Json> new_items(after.begin(), after.end());
    std::set<Json> present;
    bool all_harmless = true;
    const auto may_change = [&](const Json& item) {
      if (MaySet(item)) return true;
      Hold(path_, after);
      return all_harmless = false;
    };
    Json merged = Json::array();
    for (const Json& item : real) {
      const bool removed = old_items.contains(item) && !new_items.contains(item);
      if (removed && may_change(item)) continue;
      merged.push_back(item);
      present.insert(item);
    }
    for (const Json& item : after) {
      if (old_items.contains(item) || present.contains(item) || !may_change(item)) continue;
      merged.push_back(item);
    }
    if (all_harmless && real == before && IsHarmless(path_)) merged = after;  // With its order.
    if (!merged.empty() || !real.empty()) changes_.push_back({path_, std::move(merged)});
  }

  bool Covers(std::string_view pattern, const KeyPath& path) const {
    const std::vector<std::string_view> globs = Split(pattern, '.');
    if (globs.size() > path.size()) return false;
    return std::equal(globs.begin(), globs.end(), path.begin(), [&](auto glob, const auto& key) {
      return glob == "$PROJECT" ? std::ranges::count(projects_, key) > 0 : GlobMatch(glob, key);
    });
  }

  bool IsHarmless(const KeyPath& path) const {
    for (const std::string_view pattern : file_.harmless) {
      const bool excludes = pattern.starts_with('!');
      if (Covers(pattern.substr(excludes ? 1 : 0), path)) return !excludes;
    }
    return false;
  }

  bool MaySet(const Json& value) const {
    if (LooksLikeCommand(path_, value)) return false;
    KeyPath path = path_;
    if (value.is_string()) path.push_back(value.get<std::string>());
    return IsHarmless(path);
  }

  void Hold(const KeyPath& path, const Json& value) {
    const auto [entry, is_new] = held_.try_emplace(Join(path, "."));
    if (is_new) entry->second = value.dump();
  }

  void SetInTree(const KeyPath& path, const Json& value) {
    Json* object = &real_;
    for (size_t i = 0; i + 1 < path.size(); ++i) {
      object = &(*object)[path[i]];
      if (!object->is_object() && !object->is_null()) throw UserError("not an object");
    }
    if ((*object)[path.back()].is_object()) throw UserError("an object would be lost");
    (*object)[path.back()] = value;
    if (value.is_null()) object->erase(path.back());
  }

  const SettingsFile& file_;
  const std::vector<std::string>& projects_;
  Json real_;
  KeyPath path_;
  std::vector<Change> changes_;
  std::map<std::string, std::string> held_;
};

}  // namespace

Merge MergeSettings(const SettingsFile& file, const SettingsVersions& versions,
                    const std::vector<std::string>& projects) {
  const Json copy = ParseSettings(versions.copy, file.name);
  Merger merger(file, projects, ParseSettings(versions.real, file.name));
  merger.Compare(ParseSettings(versions.base, file.name), copy);
  return merger.Apply(versions.real);
}

}  // namespace agentjail::agents
