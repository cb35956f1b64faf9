#include "daemon/files/file_guards.h"

#include "base/error.h"
#include "base/path.h"
#include "policy/files/session_view.h"

namespace agentjail {
namespace {

constexpr size_t kMaxKeptReports = 20;

// A guard is shared with the directory watch, which holds it only while it reports.
class GuardOwner : public Companion {
 public:
  // A sandbox that runs already must keep its other companions even if this one cannot watch.
  GuardOwner(std::shared_ptr<FileGuard> guard, bool resumed)
      : guard_(std::move(guard)), resumed_(resumed) {
    if (!resumed) guard_->Watch();
  }

  void Start(const std::shared_ptr<const Spec>& spec, const Descriptors& descriptors) override {
    guard_->Start(spec, descriptors);
    if (!resumed_) return;
    guard_->Watch();
    guard_->OnChanged({"/"});  // Nobody watched between the two processes.
  }
  void Finish() override { guard_->Finish(); }

 private:
  std::shared_ptr<FileGuard> guard_;
  const bool resumed_;
};

}  // namespace

std::vector<std::unique_ptr<Companion>> FileGuards::Guard(const std::shared_ptr<const Spec>& spec,
                                                          MountPlan plan, bool resumed) {
  std::vector<std::shared_ptr<FileGuard>> guards = {MakeTriggerWatch(*this, spec)};
  if (!plan.copied.empty()) guards.push_back(MakeCopySaver(*this, spec, plan.copied));
  if (HasMounts(spec->tier)) guards.push_back(MakeMountRepairer(*this, spec, std::move(plan)));
  std::vector<std::unique_ptr<Companion>> companions;
  companions.reserve(guards.size());
  for (std::shared_ptr<FileGuard>& guard : guards) {
    companions.push_back(std::make_unique<GuardOwner>(std::move(guard), resumed));
  }
  return companions;
}

void FileGuards::WatchAround(const Spec& spec, const std::string& path,
                             const std::shared_ptr<DirectoryWatch::Listener>& listener) {
  std::string directory(ParentOf(path));
  while (directory != "/" && host_.Stat(OnHost(spec, directory)).kind != NodeKind::kDirectory) {
    directory.resize(ParentOf(directory).size());
  }
  if (!directories_.Add(OnHost(spec, directory), listener, /*writes=*/false, directory)) {
    throw UserError("cannot watch " + directory + "; " + FileEvents::kWatchesRemedy);
  }
}

void FileGuards::WatchAgain(const Spec& spec, FileGuard& guard) {
  try {
    guard.Watch();
  } catch (const UserError& error) {
    const std::string report =
        std::string("a new directory was not guarded while the sandbox ran: ") + error.what();
    audit_.RecordSoon({.session = spec.id,
                       .kind = "file",
                       .verdict = "allow",
                       .rule = "file_policy/repair_failed",
                       .subject = spec.project,
                       .reason = report});
    KeepReport(spec.project, report);
  }
}

void FileGuards::KeepReport(const std::string& project, std::string report) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string>& kept = reports_[project];
  if (kept.size() < kMaxKeptReports) kept.push_back(std::move(report));
}

std::vector<std::string> FileGuards::TakeReports(const std::string& project) {
  const std::lock_guard lock(mutex_);
  auto node = reports_.extract(project);
  return node ? std::move(node.mapped()) : std::vector<std::string>();
}

}  // namespace agentjail
