#include "daemon/sessions/report.h"

#include <algorithm>

#include "base/text.h"

namespace agentjail::sessions {

std::string NameSome(const std::set<std::string>& names) {
  const size_t named = std::min<size_t>(names.size(), 8);
  const std::vector<std::string> first(names.begin(), std::next(names.begin(), named));
  const size_t others = names.size() - named;
  return Join(first, ", ") + (others > 0 ? " and " + std::to_string(others) + " more" : "");
}

bool HasConflict(const v1::SessionChanges& report, const std::string& path) {
  return std::ranges::count(report.conflicts(), path, &v1::SessionChanges::Conflict::path) > 0;
}

void AddConflict(v1::SessionChanges& report, const std::string& path, const std::string& reason) {
  if (HasConflict(report, path)) return;
  v1::SessionChanges::Conflict& conflict = *report.add_conflicts();
  conflict.set_path(path);
  conflict.set_reason(reason);
}

void AddLeftBehind(v1::SessionChanges& report, const std::string& notice) {
  report.add_notices(notice);
  report.add_left_behind(notice);
}

void AddRef(v1::SessionChanges& report, const std::string& repository, const std::string& name,
            const Id& before, const Id& after, const std::string& detail) {
  v1::SessionChanges::Ref& ref = *report.add_refs();
  ref.set_repository(repository);
  ref.set_name(name);
  ref.set_old_id(ToHex(before));
  ref.set_new_id(ToHex(after));
  ref.set_detail(detail);
}

void DescribeRefs(const v1::StoredApply& steps, v1::SessionChanges& report) {
  for (const v1::StoredApply::Repository& each : steps.repositories()) {
    for (const v1::StoredApply::Step& ref : each.refs()) {
      AddRef(report, each.path(), ref.path(), ref.old_id(), ref.new_id(), "");
    }
    for (const v1::StoredRepository::Stash& stash : each.added_stashes()) {
      AddRef(report, each.path(), kStash, "", stash.id(), stash.message());
    }
    for (const v1::StoredRepository::Stash& stash : each.dropped_stashes()) {
      AddRef(report, each.path(), kStash, stash.id(), "", stash.message());
    }
  }
}

void SetStep(v1::StoredApply::Step& step, const std::string& path, const Entry& before,
             const Entry& after) {
  step.set_path(path);
  step.set_old_mode(before.mode);
  step.set_old_id(before.id);
  step.set_new_mode(after.mode);
  step.set_new_id(after.id);
}

}  // namespace agentjail::sessions
