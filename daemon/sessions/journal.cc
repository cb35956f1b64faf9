#include "daemon/sessions/journal.h"

#include <algorithm>

#include "base/path.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/steps.h"
#include "daemon/sessions/stored.h"

namespace agentjail::sessions {
namespace {

v1::StoredApply Reversed(v1::StoredApply steps) {
  const auto reverse = [](auto& list) {
    for (v1::StoredApply::Step& step : list) {
      const uint32_t mode = step.old_mode();
      step.set_old_mode(step.new_mode());
      step.set_new_mode(mode);
      step.mutable_old_id()->swap(*step.mutable_new_id());
    }
  };
  reverse(*steps.mutable_files());
  reverse(*steps.mutable_directories());
  for (v1::StoredApply::Repository& repository : *steps.mutable_repositories()) {
    reverse(*repository.mutable_refs());
    reverse(*repository.mutable_index());
    repository.mutable_added_stashes()->Swap(repository.mutable_dropped_stashes());
    repository.set_removed(!repository.made_from().empty());
  }
  return steps;
}

}  // namespace

Journal::Journal(const std::string& session_directory)
    : directory_(JoinPath(session_directory, "applies")) {
  for (v1::StoredApply apply; LoadStored(FileOf(applies_.size() + 1), apply);) {
    applies_.push_back(apply);
  }
}

std::string Journal::FileOf(size_t number) const {
  return JoinPath(directory_, std::to_string(number));
}

bool Journal::interrupted() const {
  return !applies_.empty() && applies_.back().state() != v1::StoredApply::APPLIED;
}

void Journal::SaveLatest(v1::StoredApply::State state) {
  MakeDirectories(directory_);
  applies_.back().set_state(state);
  SaveStored(FileOf(applies_.size()), applies_.back());
}

void Journal::Apply(v1::StoredApply steps, Objects& objects, v1::SessionChanges& report) {
  RequireUnlocked(steps, directory_);
  for (const auto* list : {&steps.files(), &steps.base_files()}) {
    for (const v1::StoredApply::Step& step : *list) {
      if (!step.new_id().empty()) objects.Keep(step.new_id());
    }
  }
  for (const v1::StoredApply::Step& step : steps.files()) {
    if (!step.old_id().empty()) objects.Secure(step.old_id());
  }
  applies_.push_back(std::move(steps));
  SaveLatest(v1::StoredApply::APPLYING);
  Finish(objects, report);
}

void Journal::Finish(Objects& objects, v1::SessionChanges& report) {
  const bool undoing = applies_.back().state() == v1::StoredApply::UNDOING;
  try {
    v1::StoredApply& latest = applies_.back();
    v1::SessionChanges taken;
    const bool has_refs =
        TakeSteps(undoing ? Reversed(latest) : latest, objects, directory_, taken);
    for (const auto& conflict : taken.conflicts()) {
      AddConflict(report, conflict.path(), conflict.reason());
    }
    report.set_applied(true);
    if (!undoing) {
      // What the user's own change kept from arriving is still to be applied.
      if (!has_refs) latest.clear_base_repositories();
      auto& files = *latest.mutable_base_files();
      const auto missed = [&](const auto& step) { return HasConflict(taken, step.path()); };
      files.erase(std::remove_if(files.begin(), files.end(), missed), files.end());
      return SaveLatest(v1::StoredApply::APPLIED);
    }
    Check(unlink(FileOf(applies_.size()).c_str()), "remove", FileOf(applies_.size()));
    applies_.pop_back();
  } catch (const std::exception& error) {
    throw UserError(std::string(error.what()) +
                    ". The project is changed in part, and nothing is lost: mend the cause, then "
                    "run `session apply` to finish, or `session apply --undo` to go back");
  }
}

void Journal::Undo(Objects& objects, bool skip_conflicts, bool dry_run,
                   v1::SessionChanges& report) {
  if (applies_.empty()) throw UserError("no apply of this session is left to undo");
  const v1::StoredApply steps = Reversed(applies_.back());
  report.set_project(steps.project());
  for (const v1::StoredApply::Step& step : steps.files()) {
    v1::SessionChanges::File& file = *report.add_files();
    file.set_path(step.path());
    file.set_status(step.old_mode() == 0 ? "added" : step.new_mode() == 0 ? "deleted" : "modified");
    file.set_old_mode(step.old_mode());
    file.set_new_mode(step.new_mode());
  }
  CheckSteps(steps, report);
  if (!dry_run && !report.conflicts().empty() && !skip_conflicts) return;
  DescribeRefs(steps, report);
  if (dry_run) return;
  RequireUnlocked(steps, directory_);
  SaveLatest(v1::StoredApply::UNDOING);
  Finish(objects, report);
}

}  // namespace agentjail::sessions
