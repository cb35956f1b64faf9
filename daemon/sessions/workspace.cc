#include "daemon/sessions/workspace.h"

#include <algorithm>

#include "base/directories.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/sessions/git_files.h"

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

std::string Within(const std::string& directory, const std::string& path) {
  return directory.empty() ? path : path.substr(std::min(path.size(), directory.size() + 1));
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
    const bool moved = repository.now.SerializeAsString() != repository.first.SerializeAsString();
    if (moved || repository.first_tree.empty()) {
      StageObjects(work, directory,
                   repository.users == nullptr ? "" : ObjectsDirectory(repository.users), staged_);
    }
  }
  objects.AddSource(staged_);
  for (Repository& repository : repositories) {
    const auto tree_of = [&](const Id& id) { return objects.Has(id) ? objects.TreeOf(id) : ""; };
    repository.first_tree = tree_of(repository.first.head());
    repository.present_tree = tree_of(repository.now.head());
  }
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
    if (repository.first.path() != directory) continue;
    rules.is_top = true;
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
