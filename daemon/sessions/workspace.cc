#include "daemon/sessions/workspace.h"

#include <fcntl.h>

#include <algorithm>

#include "base/directories.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail::sessions {
namespace {

constexpr size_t kMaxIgnoreBytes = 1 << 20;

std::string UsersExclusions(git_repository* repository, const std::string& home) {
  if (repository == nullptr) return "";
  std::string file = JoinPath(home, ".config/git/ignore");
  GitConfig config;
  const char* named = nullptr;
  if (git_repository_config_snapshot(config.out(), repository) == 0 &&
      git_config_get_string(&named, config, "core.excludesfile") == 0) {
    file = ExpandHome(named, home);
  }
  std::string text;
  for (const std::string& path :
       {file, std::string(git_repository_commondir(repository)) + "info/exclude"}) {
    struct stat status {};
    if (stat(path.c_str(), &status) == -1 || !S_ISREG(status.st_mode)) continue;
    text += ReadFile(path, 16 * kMaxIgnoreBytes).value_or("") + "\n";
  }
  return text;
}

}  // namespace

Workspace::Workspace(Places where, v1::StoredBase first)
    : places(std::move(where)),
      base(std::move(first)),
      work(places.work),
      project(places.project),
      objects(JoinPath(places.directory, "store")),
      origin_(places.origin),
      staged_(JoinPath(places.directory, "staged")) {
  for (const v1::StoredRepository& stored : base.repositories()) {
    const bool reachable = project.Directory(stored.path()) != -1;
    Repository& repository = repositories.emplace_back(
        Repository{.first = stored,
                   .base = stored,
                   .now = stored,
                   .users = reachable ? OpenUsersRepository(Beneath(places.project, stored.path()))
                                      : GitRepository()});
    if (repository.users == nullptr) continue;
    objects.AddSource(ObjectsDirectory(repository.users));
    if (objects.Has(stored.head())) repository.first_tree = objects.TreeOf(stored.head());
  }
}

Workspace::~Workspace() {
  try {
    RemoveTree(staged_);
  } catch (const std::system_error&) {  // The next review removes it.
  }
}

void Workspace::ReadRepositories() {
  RemoveTree(staged_);
  MakeDirectories(JoinPath(staged_, "pack"));
  for (Repository& repository : repositories) {
    const std::string& directory = repository.first.git_directory();
    repository.now = ReadRefs(work, repository.first.path(), directory);
    StageObjects(work, directory,
                 repository.users == nullptr ? "" : ObjectsDirectory(repository.users), staged_);
    if (repository.users != nullptr) FindNewWorktrees(repository);
  }
  rules_.clear();
  objects.AddSource(staged_);
  for (Repository& repository : repositories) {
    const auto tree_of = [&](const Id& id) { return objects.Has(id) ? objects.TreeOf(id) : ""; };
    repository.first_tree = tree_of(repository.first.head());
    repository.present_tree = tree_of(repository.now.head());
  }
}

void Workspace::FindNewWorktrees(Repository& repository) {
  const std::string users = std::string(git_repository_commondir(repository.users)) + "worktrees/";
  for (const std::string& name : repository.now.worktrees()) {
    const bool is_old = repository.first.complete()
                            ? std::ranges::count(repository.first.worktrees(), name) > 0
                            : access((users + name).c_str(), F_OK) == 0;
    if (is_old) continue;
    Worktree worktree = ReadWorktree(work, repository.now, name);
    const auto had_files = [&](const v1::StoredBase::File& file) {
      return !S_ISDIR(file.mode()) && IsWithin(worktree.path, file.path());
    };
    if (worktree.path.empty() || std::ranges::none_of(base.files(), had_files)) {
      repository.new_worktrees.push_back(std::move(worktree));
    }
  }
}

bool Workspace::AddNewRepository(const std::string& path) {
  const std::optional<std::string> directory = FindGitDirectory(work, path);
  if (!directory) return false;
  v1::StoredRepository now = ReadRefs(work, path, *directory);
  const bool holds_nothing =
      now.head().empty() && now.branches().empty() && now.refs().empty() && now.index().empty();
  if (holds_nothing || (!now.branch().empty() && !IsValidRef(BranchRef(now.branch())))) {
    return false;
  }
  v1::StoredRepository first;
  first.set_complete(true);
  first.set_path(path);
  first.set_git_directory(*directory);
  first.set_branch(now.branch());
  const bool exists = project.Stat(Beneath(path, ".git")).has_value();
  Repository& repository = repositories.emplace_back(Repository{
      .first = first,
      .base = first,
      .now = std::move(now),
      .users = exists ? OpenUsersRepository(Beneath(places.project, path)) : GitRepository(),
      .is_new = true});
  if (!exists) {
    repository.made_from = JoinPath(places.directory, "made/" + ToHex(BlobId(path)));
    CheckGit(git_repository_init(repository.users.out(), repository.made_from.c_str(), 1),
             "make " + repository.made_from);
  }
  if (repository.users == nullptr) return true;
  objects.AddSource(ObjectsDirectory(repository.users));
  StageObjects(work, *directory, ObjectsDirectory(repository.users), staged_);
  objects.Refresh();
  return true;
}

const Repository* Workspace::OwnerOf(const std::string& path) const {
  const Repository* owner = nullptr;
  for (const Repository& repository : repositories) {
    const std::string& top = repository.first.path();
    if (path == top || !IsWithin(top, path)) continue;
    if (owner == nullptr || top.size() > owner->first.path().size()) owner = &repository;
  }
  return owner;
}

bool Workspace::IsNewWorktree(const std::string& path) const {
  return !path.empty() && std::ranges::any_of(repositories, [&](const Repository& repository) {
    return std::ranges::count(repository.new_worktrees, path, &Worktree::path) > 0;
  });
}

std::string Workspace::WriteScratchFile(std::string_view content) const {
  std::string path = JoinPath(staged_, "scratch");
  WriteAll(Open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), content, path);
  return path;
}

void Workspace::Record(v1::StoredBase::File& file) {
  for (Tree* tree : {&work, &origin_}) {
    const uint64_t stamp = tree == &work ? file.copy_stamp() : file.origin_stamp();
    if (!file.id().empty() || stamp == 0) continue;
    const std::optional<Tree::Content> content = tree->Read(file.path());
    if (!content || StampOf(content->status) != stamp) continue;
    file.set_id(BlobId(content->bytes));
    if (!objects.Has(file.id())) objects.Store(content->bytes);
  }
}

bool Workspace::RecordBase(const std::atomic<bool>& cancelled) {
  for (v1::StoredBase::File& file : *base.mutable_files()) {
    if (cancelled) return false;
    file.set_ignored(IsIgnored(file.path(), S_ISDIR(file.mode())));
    if (!file.ignored() && !S_ISDIR(file.mode())) Record(file);
  }
  base.set_recorded(true);
  return true;
}

const Workspace::DirectoryRules& Workspace::RulesOf(const std::string& directory) {
  if (const auto known = rules_.find(directory); known != rules_.end()) return known->second;
  DirectoryRules rules{.is_top = directory.empty(),
                       .is_ignored = !directory.empty() && MatchesIgnoreRule(directory, true)};
  for (const Repository& repository : repositories) {
    const bool is_worktree =
        !directory.empty() &&
        std::ranges::count(repository.new_worktrees, directory, &Worktree::path) > 0;
    if (repository.first.path() != directory && !is_worktree) continue;
    rules.is_top = true;
    rules.is_ignored = rules.is_ignored && !is_worktree;
    rules.excluded = IgnoreRules(UsersExclusions(repository.users, places.home));
  }
  if (!rules.is_ignored) {
    rules.own = IgnoreRules(work.Text(Beneath(directory, ".gitignore"), kMaxIgnoreBytes));
  }
  return rules_.emplace(directory, std::move(rules)).first->second;
}

bool Workspace::MatchesIgnoreRule(const std::string& path, bool is_directory) {
  for (std::string directory = DirectoryOf(path);; directory = DirectoryOf(directory)) {
    const DirectoryRules& rules = RulesOf(directory);
    if (rules.is_ignored) return true;
    const std::string relative = Within(directory, path);
    if (const std::optional<bool> said = rules.own.Ignores(relative, is_directory)) return *said;
    if (rules.is_top) return rules.excluded.Ignores(relative, is_directory).value_or(false);
  }
}

bool Workspace::IsIgnored(const std::string& path, bool is_directory) {
  if (!MatchesIgnoreRule(path, is_directory)) return false;
  return std::ranges::none_of(repositories, [&](const Repository& repository) {
    const std::string& top = repository.first.path();
    if (path == top || !IsWithin(top, path)) return false;
    if (!top.empty() && IsIgnored(top, true)) return false;  // A checkout that a build made.
    return objects.Find(repository.first_tree, Within(top, path)).mode != 0 ||
           objects.Find(repository.present_tree, Within(top, path)).mode != 0;
  });
}

}  // namespace agentjail::sessions
