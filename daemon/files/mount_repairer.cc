#include <spdlog/spdlog.h>

#include "base/path.h"
#include "daemon/files/file_guards.h"
#include "daemon/host/local_host.h"
#include "policy/files/session_view.h"
#include "policy/launch/repair.h"

namespace agentjail {
namespace {

constexpr int kRepairAttemptsAtStart = 3;

// Replacing a file from outside, as an editor's save does, drops the mount on it or leaves the old
// file in view.
class MountRepairer : public FileGuard {
 public:
  MountRepairer(FileGuards& guards, std::shared_ptr<const Spec> spec, MountPlan plan)
      : guards_(guards), spec_(std::move(spec)), plan_(std::move(plan)) {
    std::erase_if(plan_.guarded, [&](const std::string& path) {
      return IsAbsentTrigger(spec_->files, spec_->files.Governing(path));
    });
  }

  void Watch() override {
    std::set<std::string_view> watched;
    for (const MountPlan::Paths* paths : {&plan_.guarded, &plan_.bound}) {
      for (const std::string& path : *paths) {
        if (Contains("/dev", path) || !watched.insert(ParentOf(path)).second) continue;
        guards_.WatchAround(*spec_, path, shared_from_this());
      }
    }
    for (const std::string& directory : plan_.mirrored) {
      if (!watched.contains(directory))
        guards_.WatchAround(*spec_, directory + "/.", shared_from_this());
    }
  }

  void Start(const std::shared_ptr<const Spec>&, const Descriptors& descriptors) override {
    for (const char* name : {kUserNamespace, kMountNamespace, kHostRoot}) {
      namespaces_.push_back(Duplicate(descriptors.at(name).get()));
    }
    // What changed while the launcher mounted. A file that changes again can spoil one attempt.
    const std::set<std::string> changed = std::exchange(pending_, {});
    for (int attempt = 1; !changed.empty(); ++attempt) {
      try {
        Watch();  // A directory on the way may be new.
        return Repair(changed);
      } catch (const std::runtime_error&) {
        if (attempt == kRepairAttemptsAtStart) throw;
      }
    }
  }

  void OnChanged(const std::set<std::string>& paths) override {
    for (const std::string& path : paths) Note(path);
    if (!namespaces_.empty()) RepairOrReport();
  }

 private:
  void Note(const std::string& path) {
    if (path == "/") {
      pending_.insert(plan_.guarded.begin(), plan_.guarded.end());
    } else if (Disturbs(plan_, path)) {
      pending_.insert(path);
    }
  }

  void Repair(const std::set<std::string>& changed) {
    const SessionHost host(guards_.host(), *spec_);
    const v1::MountJob job = PlanRepair(*spec_, plan_, RememberingHost(host), changed);
    if (job.changes().empty()) return;
    guards_.helper().Run(job, {namespaces_[0].get(), namespaces_[1].get(), namespaces_[2].get()});
    for (const v1::MountJob::Change& change : job.changes()) {
      if (!change.rebuild()) spdlog::info("{}: protected {} again", spec_->id, change.path());
    }
  }

  void RepairOrReport() {
    if (pending_.empty()) return;
    const std::set<std::string> changed = std::exchange(pending_, {});
    guards_.WatchAgain(*spec_, *this);
    try {
      Repair(changed);
    } catch (const std::exception& error) {
      const std::string report =
          *changed.begin() + " changed outside and may be unprotected: " + error.what();
      guards_.audit().RecordSoon({.session = spec_->id,
                                  .kind = "file",
                                  .verdict = "allow",
                                  .rule = "file_policy/repair_failed",
                                  .subject = *changed.begin(),
                                  .reason = report});
      guards_.KeepReport(spec_->project, report);
    }
  }

  FileGuards& guards_;
  const std::shared_ptr<const Spec> spec_;
  MountPlan plan_;
  std::set<std::string> pending_;
  std::vector<UniqueFd> namespaces_;
};

}  // namespace

std::shared_ptr<FileGuard> MakeMountRepairer(FileGuards& guards, std::shared_ptr<const Spec> spec,
                                             MountPlan plan) {
  return std::make_shared<MountRepairer>(guards, std::move(spec), std::move(plan));
}

}  // namespace agentjail
