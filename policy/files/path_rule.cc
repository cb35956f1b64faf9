#include "policy/files/path_rule.h"

#include "base/path.h"

namespace agentjail {

std::string_view RuleId(const PathRule& rule) {
  switch (rule.path_class) {
    case PathClass::kOutside:
      break;
    case PathClass::kSystem:
      return "file_policy/system";
    case PathClass::kHome:
      return "file_policy/home";
    case PathClass::kToolchain:
      return "file_policy/toolchain";
    case PathClass::kProject:
      return "file_policy/project_allow";
    case PathClass::kTemporary:
      return "file_policy/temp_allow";
    case PathClass::kCache:
      return "file_policy/cache";
    case PathClass::kAgentState:
      return "file_policy/agent_harness_allow";
    case PathClass::kPolicy:
      if (rule.access == Access::kNone) return "file.deny";
      if (rule.limit_only) return "file.extra_deny";
      return rule.access == Access::kRead ? "file.read_only" : "file.read_write";
    case PathClass::kSecret:
      return "file_policy/sensitive_credential";
    case PathClass::kTrigger:
      return "file_policy/trigger";
    case PathClass::kAgentSettings:
      return "file_policy/hook_config";
    case PathClass::kSensitiveName:
      return "file_policy/sensitive_in_project";
    case PathClass::kSelf:
      return "file_policy/agentjail_self";
  }
  return "file_policy/default";
}

const PathRule& FileRules::Governing(std::string_view path) const {
  static const PathRule kNoRule{.path = "/"};
  for (;; path = ParentOf(path)) {
    if (const auto found = rules_.find(path); found != rules_.end()) return found->second;
    if (path.size() <= 1) return kNoRule;
  }
}

void FileRules::Set(PathRule rule) {
  std::string path = rule.path;
  rules_.insert_or_assign(std::move(path), std::move(rule));
}

void FileRules::EraseBeneath(std::string_view root,
                             const std::function<bool(const PathRule&)>& selected) {
  std::erase_if(rules_, [&](const auto& item) {
    return Contains(root, item.first) && selected(item.second);
  });
}

bool FileRules::ShowsBeneath(std::string_view directory) const {
  const std::string prefix = directory == "/" ? "/" : std::string(directory) + "/";
  for (auto item = rules_.upper_bound(prefix);
       item != rules_.end() && item->first.starts_with(prefix); ++item) {
    const PathRule& rule = item->second;
    const bool exists = rule.backing != Backing::kHost || rule.kind != NodeKind::kAbsent;
    if (rule.access != Access::kNone && exists) return true;
  }
  for (auto link = links_.upper_bound(prefix);
       link != links_.end() && link->first.starts_with(prefix); ++link) {
    if (link->second.shown) return true;
  }
  return false;
}

void FileRules::AddLink(const std::string& path, const PathLink& link) {
  PathLink& kept = links_.try_emplace(path, link).first->second;
  kept.shown |= link.shown;
  kept.pinned |= link.pinned;
}

}  // namespace agentjail
