#include "daemon/host/git_facts.h"

#include <git2.h>
#include <sys/stat.h>

#include <mutex>

#include "base/system.h"

namespace agentjail {
namespace {

git_repository* OpenRepository(const std::string& work_tree) {
  struct stat status {};
  if (lstat((work_tree + "/.git").c_str(), &status) == -1) return nullptr;
  InitializeGit();
  git_repository* repository = nullptr;
  git_repository_open_ext(&repository, work_tree.c_str(), GIT_REPOSITORY_OPEN_NO_SEARCH, nullptr);
  return repository;
}

std::string IndexPath(git_repository* repository) {
  return std::string(git_repository_path(repository)) + "index";
}

}  // namespace

void InitializeGit() {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    git_libgit2_init();
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    const char* extensions[] = {"worktreeconfig", "partialclone", "relativeworktrees"};
    git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, std::size(extensions));
  });
}

GitFacts::GitFacts(std::string work_tree)
    : work_tree_(std::move(work_tree)),
      repository_(OpenRepository(work_tree_), git_repository_free) {}

bool GitFacts::IgnoresDirectory(const std::string& path) const {
  int ignored = 0;
  const std::string relative = path.substr(work_tree_.size() + 1) + "/";
  return repository_ &&
         git_ignore_path_is_ignored(&ignored, repository_.get(), relative.c_str()) == 0 &&
         ignored == 1;
}

std::vector<bool> GitFacts::Tracks(const std::vector<std::string>& paths) const {
  std::vector<bool> tracked(paths.size());
  git_index* index = nullptr;  // Not the repository's own, which would stay in memory.
  if (IndexVersion().empty() || git_index_open(&index, IndexPath(repository_.get()).c_str()) != 0) {
    return tracked;
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    tracked[i] = git_index_find(nullptr, index, paths[i].c_str() + work_tree_.size() + 1) == 0;
  }
  git_index_free(index);
  return tracked;
}

std::string GitFacts::IndexVersion() const {
  struct stat status {};
  if (!repository_ || stat(IndexPath(repository_.get()).c_str(), &status) == -1) return "";
  if (!S_ISREG(status.st_mode)) return "";
  return std::to_string(status.st_ino) + " " + std::to_string(status.st_size) + " " +
         std::to_string(ChangeTime(status).tv_sec) + "." +
         std::to_string(ChangeTime(status).tv_nsec);
}

}  // namespace agentjail
