#include "daemon/sessions/review.h"

#include "base/error.h"
#include "base/path.h"
#include "daemon/sessions/copy.h"
#include "daemon/sessions/journal.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/repository_plan.h"
#include "daemon/sessions/stored.h"

namespace agentjail::sessions {
namespace {

std::string BaseFile(const Places& places) { return JoinPath(places.directory, "base"); }

v1::StoredBase LoadBase(const Places& places) {
  v1::StoredBase base;
  if (!LoadStored(BaseFile(places), base)) {
    throw UserError(BaseFile(places) + " is missing; the session's files are in " + places.work);
  }
  return base;
}

void CompleteBase(Workspace& workspace, const std::atomic<bool>& cancelled) {
  if (!workspace.base.recorded() && workspace.RecordBase(cancelled)) {
    SaveStored(BaseFile(workspace.places), workspace.base);
  }
}

// A session compared with its base, and the apply that follows from that.
class Comparison {
 public:
  Comparison(const Places& places, const v1::SessionReview& review, const Guard& guard,
             const Journal& journal, v1::SessionChanges& report)
      : workspace_(places, review.has_fetched() ? DescribeBase(places.origin) : LoadBase(places)),
        plan_{workspace_, changes_, guard, review, report} {
    const std::atomic<bool> never = false;
    if (!review.has_fetched()) CompleteBase(workspace_, never);
    workspace_.ReadRepositories();
    if (review.has_fetched()) workspace_.RecordBase(never);
    std::vector<v1::StoredApply> applied;
    for (const v1::StoredApply& apply : journal.applies()) {
      const bool here = !review.has_fetched() || apply.project() == places.project;
      if (!review.all() && here) applied.push_back(apply);
    }
    changes_ = FindChanges(workspace_, applied, guard, review.ignored());
    report.set_project(places.project);
    for (const std::string& notice : changes_.left_behind) AddLeftBehind(report, notice);
    repositories_.emplace(plan_);
    DescribeChanges(workspace_.objects, changes_, review, report);
    PlanFiles(plan_);
    repositories_->Complete();
    if (!applied.empty() && report.files().empty() && !HasSteps()) {
      report.add_notices("all was applied before; --all starts from the session's beginning");
    }
  }

  Plan& plan() { return plan_; }
  bool HasSteps() const { return plan_.steps.ByteSizeLong() > 0 || plan_.report.lfs_objects() > 0; }
  void ExportObjects() { repositories_->ExportObjects(); }

 private:
  Workspace workspace_;
  Changes changes_;
  Plan plan_;
  std::optional<RepositoryPlans> repositories_;
};

}  // namespace

void RecordBase(const Places& places, const std::atomic<bool>& cancelled) {
  Workspace workspace(places, LoadBase(places));
  CompleteBase(workspace, cancelled);
}

v1::SessionChanges Diff(const Places& places, const v1::SessionReview& review, const Guard& guard) {
  v1::SessionChanges report;
  const Journal journal(places.directory);
  Comparison comparison(places, review, guard, journal, report);
  if (!report.conflicts().empty()) {
    report.add_notices("an apply would meet conflicts (" + std::to_string(report.conflicts_size()) +
                       "); `session apply --dry-run` lists them");
    report.clear_conflicts();
  }
  if (const std::string& obstacle = comparison.plan().obstacle; !obstacle.empty()) {
    report.add_notices("it cannot be applied now: " + obstacle);
  }
  if (journal.interrupted()) {
    report.add_notices(
        "an apply was interrupted; `session apply` finishes it, and --undo takes it back");
  }
  return report;
}

v1::SessionChanges Apply(const Places& places, const v1::SessionReview& review,
                         const Guard& guard) {
  v1::SessionChanges report;
  Journal journal(places.directory);
  if (journal.interrupted()) {
    if (review.dry_run()) return Diff(places, review, guard);
    const bool undoing = journal.applies().back().state() == v1::StoredApply::UNDOING;
    Objects objects(JoinPath(places.directory, "store"));
    journal.Finish(objects, report);
    if (!undoing) {
      report.set_project(places.project);
      DescribeRefs(journal.applies().back(), report);
      report.add_notices("the interrupted apply is now finished");
      return report;
    }
    report.set_applied(false);  // That was the undo.
  }
  Comparison comparison(places, review, guard, journal, report);
  Plan& plan = comparison.plan();
  if (!plan.obstacle.empty()) throw UserError(plan.obstacle);
  const bool stopped = !report.conflicts().empty() && review.on_conflict() == review.STOP;
  if (stopped && !review.dry_run()) report.clear_refs();
  if (stopped || review.dry_run() || !comparison.HasSteps()) return report;
  plan.steps.set_project(places.project);
  comparison.ExportObjects();
  journal.Apply(plan.steps, plan.workspace.objects, report);
  return report;
}

v1::SessionChanges Undo(const Places& places, const v1::SessionReview& review) {
  v1::SessionChanges report;
  Objects objects(JoinPath(places.directory, "store"));
  Journal(places.directory)
      .Undo(objects, review.on_conflict() != review.STOP, review.dry_run(), report);
  return report;
}

}  // namespace agentjail::sessions
