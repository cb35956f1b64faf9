#include "policy/files/rule_builder.h"

#include <algorithm>

#include "base/path.h"

namespace agentjail {
namespace {

// A person, or the agent's profile, asked for exactly this path.
bool IsDeliberate(const PathRule& rule) {
  return !rule.from_glob && !rule.limit_only &&
         (rule.path_class == PathClass::kPolicy || rule.path_class == PathClass::kAgentState ||
          rule.backing != Backing::kHost);
}

}  // namespace

std::string RuleBuilder::InHome(std::string_view name) const { return JoinPath(spec_.home, name); }

std::string RuleBuilder::FromVariable(std::string_view variable, std::string_view fallback) const {
  const std::string_view value = Lookup(spec_.launch_environment, variable);
  return value.starts_with('/') ? NormalizePath(value) : InHome(fallback);
}

void RuleBuilder::Add(PathRule rule) {
  const ResolvedPath resolved = ResolvePath(host_, rule.path);
  Add(std::move(rule), resolved);
}

void RuleBuilder::Add(PathRule rule, const ResolvedPath& resolved) {
  KeepLinks(resolved, {.shown = rule.access != Access::kNone && !rule.limit_only,
                       .pinned = rule.access != Access::kWrite});
  rule.path = resolved.path;
  rule.kind = resolved.kind;
  if (rule.limit_only) {
    limits_.push_back(std::move(rule));
  } else {
    spec_.files.Set(std::move(rule));
  }
}

void RuleBuilder::Grant(std::string path, Access access, PathClass path_class) {
  Add({.path = std::move(path), .access = access, .path_class = path_class});
}

void RuleBuilder::Protect(std::string path, PathClass path_class, bool quarantine) {
  Add({.path = std::move(path),
       .access = Access::kRead,
       .path_class = path_class,
       .limit_only = true,
       .quarantine = quarantine});
}

void RuleBuilder::Reveal(const std::string& path, PathClass path_class) {
  const ResolvedPath resolved = ResolvePath(host_, path);
  if (resolved.kind == NodeKind::kAbsent || Contains(resolved.path, spec_.home)) return;
  if (Contains("/dev", resolved.path) || PassesWritableLink(resolved)) return;
  const PathRule& present = spec_.files.Governing(resolved.path);
  const bool replaced =
      present.backing == Backing::kEmpty || present.path_class == PathClass::kCache;
  const bool hidden = present.path_class == PathClass::kOutside ||
                      ((present.holds_tools || replaced) && present.path != resolved.path);
  if (hidden) {
    Add({.access = Access::kRead, .path_class = path_class}, resolved);
  } else if (present.access != Access::kNone) {
    KeepLinks(resolved);
  }
}

bool RuleBuilder::PassesWritableLink(const ResolvedPath& resolved) const {
  return std::ranges::any_of(resolved.links, [&](const std::string& link) {
    const PathRule& rule = spec_.files.Governing(ParentOf(link));
    return rule.access == Access::kWrite && rule.backing == Backing::kHost;
  });
}

void RuleBuilder::KeepLinks(const ResolvedPath& resolved, PathLink manner) {
  for (const std::string& link : resolved.links) {
    manner.target = host_.LinkTarget(link);
    if (!Contains("/proc", link)) spec_.files.AddLink(link, manner);
  }
}

void RuleBuilder::ApplyLimits() {
  std::ranges::stable_sort(limits_, {}, &PathRule::path);  // Parents first.
  for (PathRule& limit : limits_) ApplyLimit(std::move(limit));
  limits_.clear();
}

void RuleBuilder::ApplyLimit(PathRule limit) {
  const PathRule& present = spec_.files.Governing(limit.path);
  if (present.access == Access::kNone || Contains("/dev", limit.path)) return;
  if (present.path == "/" && Contains("/proc", limit.path)) return;
  const bool same_path = present.path == limit.path;
  const bool firm = limit.path_class == PathClass::kPolicy || limit.path_class == PathClass::kSelf;
  if (same_path && (firm ? present.access <= limit.access : IsDeliberate(present))) return;
  if (same_path && !firm && present.limit_only && !limit.quarantine) return;
  if (present.backing == Backing::kEmpty || present.backing == Backing::kText) {
    if (!same_path) return;
    limit.backing = present.backing;
  }
  if (present.backing == Backing::kOtherPath) {
    limit.backing = Backing::kOtherPath;
    limit.content = present.content + limit.path.substr(present.path.size());
    limit.kind = host_.Stat(limit.content).kind;
    if (limit.kind == NodeKind::kAbsent || limit.kind == NodeKind::kSymlink) return;
  }
  limit.access = std::min(limit.access, present.access);
  spec_.files.Set(std::move(limit));
}

}  // namespace agentjail
