#include "policy/launch/repair.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/glob.h"
#include "policy/files/sensitive_names.h"

namespace agentjail {
namespace {

bool HoldsGuarded(const MountPlan& plan, const std::string& path) {
  const auto beneath = plan.guarded.lower_bound(path + "/");
  return plan.guarded.contains(path) || (beneath != plan.guarded.end() && Contains(path, *beneath));
}

// Writable roots and private directories are fixed at launch.
bool HoldsFixedMount(const FileRules& files, const std::string& path) {
  return std::ranges::any_of(files.all(), [&](const auto& entry) {
    const PathRule& rule = entry.second;
    return Contains(path, rule.path) &&
           (rule.backing != Backing::kHost ||
            (rule.access == Access::kWrite && rule.kind == NodeKind::kDirectory));
  });
}

// A program may be saving a secret under a passing name, so a new dotfile stays out of sight.
bool MayShowNewEntry(const Spec& spec, const std::string& path) {
  if (spec.files.all().contains(path)) return true;
  if (BaseName(path).starts_with('.') || IsSensitiveName(BaseName(path))) return false;
  return std::ranges::none_of(spec.policy->file.deny, [&](const Entry& entry) {
    const auto patterns = ExpandBraces(entry.value);
    return patterns && std::ranges::any_of(*patterns, [&](const std::string& pattern) {
             return IsGlob(pattern) && GlobMatch(BaseName(pattern), BaseName(path));
           });
  });
}

bool IsRebuilt(const Spec& spec, const MountPlan& plan, const std::string& path) {
  if (plan.copied.contains(path) || HoldsFixedMount(spec.files, path)) return false;
  const bool shown =
      std::ranges::any_of(plan.steps, [&](auto& step) { return step.path() == path; });
  return shown || MayShowNewEntry(spec, path);
}

FileRules WithPresentKinds(const Spec& spec, const Host& host,
                           const std::set<std::string>& changed) {
  FileRules files = spec.files;
  for (const auto& [path, rule] : spec.files.all()) {
    const auto holds = [&place = path](const std::string& root) { return Contains(root, place); };
    if (IsAbsentTrigger(spec.files, rule) || std::ranges::none_of(changed, holds)) continue;
    PathRule present = rule;
    present.kind = host.Stat(path).kind;
    if (present.kind == NodeKind::kSymlink && rule.access == Access::kRead && rule.limit_only) {
      files.AddLink(path, {.target = host.LinkTarget(path), .shown = false, .pinned = true});
    }
    files.Set(std::move(present));
  }
  return files;
}

}  // namespace

bool IsAbsentTrigger(const FileRules& files, const PathRule& rule) {
  if (!rule.limit_only || rule.kind != NodeKind::kAbsent) return false;
  if (rule.path_class == PathClass::kPolicy) return false;
  const PathRule* around = &files.Governing(ParentOf(rule.path));
  while (around->limit_only && around->kind == NodeKind::kAbsent) {
    around = &files.Governing(ParentOf(around->path));
  }
  return around->access == Access::kWrite && around->backing == Backing::kHost;
}

bool Disturbs(const MountPlan& plan, const std::string& path) {
  return HoldsGuarded(plan, path) || plan.bound.contains(path) ||
         plan.mirrored.contains(ParentOf(path));
}

v1::MountJob PlanRepair(const Spec& spec, const MountPlan& plan, const Host& host,
                        const std::set<std::string>& changed) {
  const MountPlan present = PlanMounts(spec, WithPresentKinds(spec, host, changed), host);
  v1::MountJob job;
  for (const std::string& path : changed) {
    const bool in_tmpfs = plan.bound.contains(path) || plan.mirrored.contains(ParentOf(path));
    if (in_tmpfs && !IsRebuilt(spec, plan, path)) continue;
    v1::MountJob::Change change;
    change.set_path(path);
    change.set_rebuild(in_tmpfs);
    for (const v1::MountStep& step : present.steps) {
      const bool pins_parent = step.kind() == v1::MountStep::PIN && Contains(step.path(), path);
      if (Contains(path, step.path()) || (pins_parent && !change.steps().empty()))
        *change.add_steps() = step;
    }
    if (in_tmpfs || !change.steps().empty()) *job.add_changes() = std::move(change);
  }
  return job;
}

}  // namespace agentjail
