#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/files/file_guards.h"
#include "daemon/files/quarantine.h"

namespace agentjail {
namespace {

constexpr size_t kMaxSavedBytes = 64 << 20;

// Writes back the dotfiles that the sandbox has a copy of in its scratch HOME.
class CopySaver : public FileGuard {
 public:
  CopySaver(FileGuards& guards, std::shared_ptr<const Spec> spec, const MountPlan::Paths& files)
      : guards_(guards), spec_(std::move(spec)) {
    for (const std::string& file : files) saved_[file] = guards_.host().Read(file, kMaxSavedBytes);
  }

  void Watch() override {}

  void Start(const std::shared_ptr<const Spec>&, const Descriptors& descriptors) override {
    home_ = OpenWithoutLinks(descriptors.at(kSandboxRoot).get(), spec_->home);
    if (!guards_.directories().Add(PathThrough(home_.get()), shared_from_this(), /*writes=*/true)) {
      throw UserError(std::string("cannot watch the sandbox's HOME; ") +
                      FileEvents::kWatchesRemedy);
    }
    SaveAll();
  }

  void OnChanged(const std::set<std::string>&) override { SaveAll(); }
  void Finish() override { SaveAll(); }

 private:
  void SaveAll() {
    for (auto& [path, saved] : saved_) {
      try {
        Save(path, saved);
      } catch (const std::runtime_error& error) {
        guards_.KeepReport(spec_->project, path + " was not saved: " + error.what());
      }
    }
  }

  // Only a changed copy is saved, so that an edit from outside is not undone for nothing.
  void Save(const std::string& path, std::optional<std::string>& saved) {
    const UniqueFd copy(openat(home_.get(), std::string(BaseName(path)).c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!copy || fstat(copy.get(), &status) == -1 || !S_ISREG(status.st_mode)) return;
    std::string content = ReadAll(copy.get(), kMaxSavedBytes, path);
    if (content == saved) return;
    const Node original = guards_.host().Stat(path);
    WriteFileAtomically(path, content, original.kind == NodeKind::kFile ? original.mode : 0600);
    saved = std::move(content);
  }

  FileGuards& guards_;
  const std::shared_ptr<const Spec> spec_;
  std::map<std::string, std::optional<std::string>> saved_;
  UniqueFd home_;
};

}  // namespace

std::shared_ptr<FileGuard> MakeCopySaver(FileGuards& guards, std::shared_ptr<const Spec> spec,
                                         const MountPlan::Paths& files) {
  return std::make_shared<CopySaver>(guards, std::move(spec), files);
}

}  // namespace agentjail
