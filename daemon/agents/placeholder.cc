#include "daemon/agents/placeholder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>
#include <mutex>
#include <tuple>

#include "base/files.h"
#include "base/path.h"
#include "daemon/agents/state_files.h"
#include "daemon/host/git_facts.h"

namespace agentjail::agents {
namespace {

constexpr char kEmptySettings[] = "{}\n";

std::recursive_mutex placeholders_mutex;
std::map<std::string, std::weak_ptr<const PlaceholderPath>> live_placeholders;

// The file lies in a directory at the top of the work tree.
std::string ExcludeLine(std::string_view path) {
  return std::string(path.substr(ParentOf(ParentOf(path)).size())) + "\n";
}

bool EditExclude(const PlaceholderPath& made, bool add) {
  const PathWithoutLinks file(made.exclude);
  const FileText before = ReadRegularFile(file.get(), kMaxCopiedBytes);
  if (struct stat status{}; !before && lstat(file.get().c_str(), &status) == 0) return false;
  std::string text = before.value_or("");
  const std::string line = ExcludeLine(made.path);
  if (add) {
    text += (text.empty() || text.ends_with('\n') ? "" : "\n") + line;
  } else if (const size_t at = ("\n" + text).rfind("\n" + line); at != std::string::npos) {
    text.erase(at, line.size());
  }
  return ReplaceIfUnchanged(file.get(), before, text);
}

void RemoveIfUnused(const PlaceholderPath& made) try {
  const PathWithoutLinks path(made.path);
  if (rmdir(path.get().c_str()) == 0) return;
  if (ReadRegularFile(path.get(), kMaxCopiedBytes) != kEmptySettings) return;
  unlink(path.get().c_str());
  if (!made.exclude.empty()) EditExclude(made, /*add=*/false);
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is gone, or harmless.
}

// A pattern without a final slash matches a file as it does a directory.
bool IsIgnored(const std::string& work_tree, const std::string& path) {
  return GitFacts(work_tree).IgnoresDirectory(path);
}

}  // namespace

Placeholder::Placeholder(PlaceholderPath made) {
  const std::lock_guard lock(placeholders_mutex);
  std::weak_ptr<const PlaceholderPath>& shared = live_placeholders[made.path];
  made_ = shared.lock();
  if (!made_) shared = made_ = std::make_shared<const PlaceholderPath>(std::move(made));
}

std::optional<Placeholder> Placeholder::Find(const std::string& path) {
  const std::lock_guard lock(placeholders_mutex);
  const auto found = live_placeholders.find(path);
  if (found == live_placeholders.end() || found->second.expired()) return std::nullopt;
  return Placeholder({.path = path});
}

std::optional<Placeholder> Placeholder::MakeDirectory(const std::string& path) {
  const std::lock_guard lock(placeholders_mutex);
  if (mkdir(path.c_str(), 0700) == -1) return Find(path);
  // It may stay, so it gets its parent's mode instead of one from the daemon's umask.
  if (struct stat parent{}; stat(std::string(ParentOf(path)).c_str(), &parent) == 0) {
    std::ignore = fchmodat(AT_FDCWD, path.c_str(), parent.st_mode & 02775, AT_SYMLINK_NOFOLLOW);
  }
  return Placeholder({.path = path});
}

std::optional<Placeholder> Placeholder::MakeSettings(const std::string& path,
                                                     const std::string& work_tree,
                                                     const std::string& git_directory) {
  const std::lock_guard lock(placeholders_mutex);
  PlaceholderPath made{.path = path};
  try {
    const PathWithoutLinks file(path);
    if (struct stat status{}; lstat(file.get().c_str(), &status) == 0) return Find(path);
    if (!git_directory.empty() && GitFacts(work_tree).Tracks({path})[0]) return std::nullopt;
    WriteNewFile(file.get(), kEmptySettings, 0644);
    if (git_directory.empty() || IsIgnored(work_tree, path)) return Placeholder(std::move(made));
    made.exclude = JoinPath(git_directory, "info/exclude");
    mkdir(PathWithoutLinks(std::string(ParentOf(made.exclude))).get().c_str(), 0777);
    if (EditExclude(made, /*add=*/true) && IsIgnored(work_tree, path)) {
      return Placeholder(std::move(made));
    }
  } catch (const std::system_error& error) {
    if (error.code().value() == EEXIST) return std::nullopt;
  }
  RemoveIfUnused(made);
  return std::nullopt;
}

void Placeholder::Leave() {
  const std::lock_guard lock(placeholders_mutex);
  if (made_.use_count() == 1) {
    RemoveIfUnused(*made_);
    live_placeholders.erase(made_->path);
  }
  made_.reset();
}

}  // namespace agentjail::agents
