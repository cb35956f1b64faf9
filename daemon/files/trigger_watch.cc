#include <algorithm>

#include "base/path.h"
#include "daemon/files/file_guards.h"
#include "daemon/files/quarantine.h"
#include "daemon/sandbox/terminal.h"
#include "policy/files/new_repositories.h"
#include "policy/files/session_view.h"
#include "policy/launch/repair.h"

namespace agentjail {
namespace {

constexpr size_t kMaxReportsOnTerminal = 20;

// A mount needs an existing path, so a sandbox can make a trigger that was absent at its launch.
class TriggerWatch : public FileGuard {
 public:
  TriggerWatch(FileGuards& guards, std::shared_ptr<const Spec> spec)
      : guards_(guards), spec_(std::move(spec)), host_(guards.host(), *spec_) {
    for (const auto& [path, rule] : spec_->files.all()) {
      if (IsAbsentTrigger(spec_->files, rule)) absent_.push_back(&rule);
    }
  }

  void Watch() override {
    std::set<std::string_view> watched;
    for (const PathRule* rule : absent_) {
      if (watched.insert(ParentOf(rule->path)).second)
        guards_.WatchAround(*spec_, rule->path, shared_from_this());
    }
  }

  void Start(const std::shared_ptr<const Spec>&, const Descriptors&) override {}

  void OnChanged(const std::set<std::string>& paths) override {
    const auto touched = [&](const PathRule* rule) {
      return std::ranges::any_of(
          paths, [&](const std::string& path) { return Contains(path, rule->path); });
    };
    if (std::ranges::none_of(absent_, touched)) return;
    guards_.WatchAgain(*spec_, *this);
    for (const PathRule* rule : absent_) {
      if (touched(rule)) Inspect(*rule);
    }
  }

  void Finish() override {
    for (const PathRule* rule : absent_) Inspect(*rule);
    for (const std::string& path : FindNewGitTriggers(*spec_, host_)) MoveAside(path);
    TellTerminal(*spec_, for_terminal_);  // Only now: until then the agent may be drawing there.
  }

 private:
  void Inspect(const PathRule& rule) {
    const ResolvedPath found = ResolvePath(host_, rule.path);
    if (found.kind == NodeKind::kAbsent && found.links.empty()) return;
    if (rule.quarantine) {
      // Never what a link leads to: the sandbox chose that.
      MoveAside(found.links.empty() ? found.path : found.links.front());
    } else if (reported_.insert(rule.path).second) {
      Report(rule.path, "allow", std::string(RuleId(rule)),
             "appeared while the sandbox ran. It can run programs outside: read it before you "
             "start an agent or an editor here");
    }
  }

  void MoveAside(const std::string& path) {
    const std::string rule = "file_policy/quarantine";
    try {
      const std::string moved = Quarantine(
          OnHost(*spec_, path), JoinPath(spec_->state_directory, "quarantine/" + spec_->id));
      if (moved.empty()) return;
      Report(path, "deny", rule,
             "appeared while the sandbox ran, and git would obey it unasked; it is now " +
                 AbbreviateHome(moved, spec_->home) +
                 ". If it is yours, move it back after the run");
    } catch (const std::system_error& error) {
      Report(path, "allow", rule,
             std::string("appeared while the sandbox ran, and could not be moved aside (") +
                 error.what() + "); remove it before you run git here");
    }
  }

  void Report(const std::string& path, const char* verdict, const std::string& rule,
              const std::string& what) {
    const std::string report = AbbreviateHome(path, spec_->home) + " " + what;
    guards_.audit().RecordSoon({.session = spec_->id,
                                .kind = "file",
                                .verdict = verdict,
                                .rule = rule,
                                .subject = path,
                                .reason = report});
    guards_.KeepReport(spec_->project, report);
    if (for_terminal_.size() < kMaxReportsOnTerminal) for_terminal_.push_back(report);
  }

  FileGuards& guards_;
  const std::shared_ptr<const Spec> spec_;
  const SessionHost host_;
  std::vector<const PathRule*> absent_;
  std::set<std::string> reported_;
  std::vector<std::string> for_terminal_;
};

}  // namespace

std::shared_ptr<FileGuard> MakeTriggerWatch(FileGuards& guards, std::shared_ptr<const Spec> spec) {
  return std::make_shared<TriggerWatch>(guards, std::move(spec));
}

}  // namespace agentjail
