#include "daemon/sessions/git_files.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/sessions/clone_file.h"

namespace agentjail::sessions {
namespace {

constexpr size_t kMaxPointerBytes = 8192;
constexpr size_t kMaxListBytes = 256 << 20;
constexpr size_t kMaxStashMessageBytes = 1000;

bool IsObjectFile(std::string_view name) {
  if (name.starts_with("pack/")) return name.ends_with(".pack") || name.ends_with(".idx");
  return name.size() == 41 && name[2] == '/';
}

std::string PointerAt(Tree& tree, const std::string& directory, std::string_view name) {
  return std::string(Trim(tree.Text(Beneath(directory, name), kMaxPointerBytes)));
}

// Empty unless the text of a HEAD file names a branch.
std::string BranchNamedBy(const std::string& head) {
  const std::string pointer = "ref: " + std::string(kBranches);
  return head.starts_with(pointer) ? head.substr(pointer.size()) : "";
}

std::map<std::string, Id> ReadTips(Tree& tree, const std::string& git_directory) {
  std::map<std::string, Id> tips;
  const std::string packed = tree.Text(Beneath(git_directory, "packed-refs"), kMaxListBytes);
  for (const std::string_view line : Split(packed, '\n')) {
    const std::string_view name = Trim(line.substr(line.find(' ') + 1));
    if (name.starts_with("refs/"))
      tips[std::string(name)] = ParseId(line.substr(0, line.find(' ')));
  }
  const std::string loose = Beneath(git_directory, "refs");
  tree.Walk(loose, [&](const std::string& path, const struct stat& status) {
    if (S_ISREG(status.st_mode)) {
      tips["refs" + path.substr(loose.size())] = ParseId(PointerAt(tree, path, ""));
    }
    return true;
  });
  std::erase_if(tips, [](const auto& ref) { return ref.second.empty(); });
  return tips;
}

// Visits the new ID and the message of each line, "OLD NEW WHO WHEN<tab>MESSAGE", oldest first.
void ReadLog(Tree& tree, const std::string& path,
             const std::function<void(const Id&, std::string_view)>& visit) {
  const std::string text = tree.Text(path, kMaxListBytes);
  for (const std::string_view line : Split(text, '\n')) {
    const Id id = line.size() > 81 ? ParseId(line.substr(41, 40)) : "";
    const size_t tab = line.find('\t');
    if (!id.empty()) visit(id, tab == line.npos ? "" : Trim(line.substr(tab + 1)));
  }
}

void AddStash(v1::StoredRepository& repository, const Id& id, std::string_view message) {
  if (id.empty()) return;
  v1::StoredRepository::Stash& stash = *repository.add_stashes();
  stash.set_id(id);
  stash.set_message(std::string(message.substr(0, kMaxStashMessageBytes)));
}

void ReadStashes(Tree& tree, const Id& tip, v1::StoredRepository& repository) {
  if (tip.empty()) return;
  ReadLog(tree, Beneath(repository.git_directory(), "logs/refs/stash"),
          [&](const Id& id, std::string_view message) { AddStash(repository, id, message); });
  if (std::ranges::count(repository.stashes(), tip, &v1::StoredRepository::Stash::id) == 0) {
    AddStash(repository, tip, "");
  }
}

// What the work tree whose own files are in `directory` holds under no ref.
void ReadUnnamedWork(Tree& tree, const std::string& directory, v1::StoredRepository& repository) {
  const auto add = [&](const Id& id) {
    if (!id.empty()) repository.add_detached(id);
  };
  // Git names the branch that a checkout leaves, and gives an ID only if there was none.
  constexpr std::string_view kLeft = "checkout: moving from ";
  ReadLog(tree, Beneath(directory, "logs/HEAD"), [&](const Id&, std::string_view message) {
    if (message.starts_with(kLeft)) add(ParseId(message.substr(kLeft.size(), 40)));
  });
  for (const char* name : {"rebase-merge/orig-head", "rebase-apply/orig-head", "HEAD"}) {
    add(ParseId(PointerAt(tree, directory, name)));
  }
  for (const char* name : {"rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"}) {
    AddStash(repository, ParseId(PointerAt(tree, directory, name)), "autostash");
  }
}

std::string OperationIn(Tree& tree, const std::string& directory) {
  for (const auto& [file, operation] : {std::pair{"rebase-apply/applying", "git am"},
                                        {"rebase-apply", "a rebase"},
                                        {"rebase-merge", "a rebase"},
                                        {"MERGE_HEAD", "a merge"},
                                        {"CHERRY_PICK_HEAD", "a cherry-pick"},
                                        {"REVERT_HEAD", "a revert"}}) {
    if (tree.Stat(Beneath(directory, file))) return operation;
  }
  return "";
}

std::vector<std::string> WorktreeNames(Tree& tree, const std::string& git_directory) {
  std::vector<std::string> names;
  tree.Walk(Beneath(git_directory, "worktrees"), [&](const std::string& path, const auto& status) {
    if (S_ISDIR(status.st_mode)) names.push_back(NameOf(path));
    return false;
  });
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::optional<std::string> FindGitDirectory(Tree& tree, const std::string& work_tree) {
  std::string directory = Beneath(work_tree, ".git");
  if (const std::string text = tree.Text(directory, kMaxPointerBytes); !text.empty()) {
    if (!text.starts_with("gitdir:")) return std::nullopt;
    const std::string root = "/tree";
    const std::string target =
        NormalizePath(JoinPath(Beneath(root, work_tree), Trim(std::string_view(text).substr(7))));
    if (!target.starts_with(root + "/")) return std::nullopt;
    directory = target.substr(root.size() + 1);
  }
  if (!tree.Stat(Beneath(directory, "HEAD")) || tree.Stat(Beneath(directory, "commondir"))) {
    return std::nullopt;
  }
  return directory;
}

v1::StoredRepository ReadRefs(Tree& tree, const std::string& work_tree,
                              const std::string& git_directory) {
  v1::StoredRepository repository;
  repository.set_complete(true);
  repository.set_path(work_tree);
  repository.set_git_directory(git_directory);
  std::map<std::string, Id> tips = ReadTips(tree, git_directory);
  for (const auto& [name, tip] : tips) {
    if (name == kStash) continue;
    const bool is_branch = name.starts_with(kBranches);
    v1::StoredRepository::Ref& ref =
        is_branch ? *repository.add_branches() : *repository.add_refs();
    ref.set_name(is_branch ? name.substr(kBranches.size()) : name);
    ref.set_tip(tip);
  }
  const std::string head = PointerAt(tree, git_directory, "HEAD");
  repository.set_branch(BranchNamedBy(head));
  repository.set_head(repository.branch().empty() ? ParseId(head)
                                                  : tips[BranchRef(repository.branch())]);
  repository.set_operation(OperationIn(tree, git_directory));
  repository.set_index(tree.Text(Beneath(git_directory, "index"), kMaxListBytes));
  ReadStashes(tree, tips[kStash], repository);
  for (const std::string& name : WorktreeNames(tree, git_directory)) {
    repository.add_worktrees(name);
    ReadUnnamedWork(tree, Beneath(git_directory, "worktrees/" + name), repository);
  }
  ReadUnnamedWork(tree, git_directory, repository);
  return repository;
}

Worktree ReadWorktree(Tree& tree, const v1::StoredRepository& repository, const std::string& name) {
  const std::string directory = Beneath(repository.git_directory(), "worktrees/" + name);
  const std::string head = PointerAt(tree, directory, "HEAD");
  Worktree worktree{.name = name,
                    .named_path = DirectoryOf(PointerAt(tree, directory, "gitdir")),
                    .head = ParseId(head),
                    .branch = BranchNamedBy(head),
                    .index = tree.Text(Beneath(directory, "index"), kMaxListBytes)};
  for (const v1::StoredRepository::Ref& branch : repository.branches()) {
    if (branch.name() == worktree.branch) worktree.head = branch.tip();
  }
  // The path starts with wherever the sandbox saw the tree, so each of its endings is tried.
  const std::string& named = worktree.named_path;
  for (size_t slash = named.find('/'); slash != named.npos; slash = named.find('/', slash + 1)) {
    const std::string path = NormalizePath(named.substr(slash)).substr(1);
    if (!path.empty() && PointerAt(tree, path, ".git").ends_with("/worktrees/" + name)) {
      worktree.path = path;
      break;
    }
  }
  return worktree;
}

std::set<std::string> BranchesInUse(git_repository* users) {
  Tree tree(git_repository_commondir(users));
  std::vector<std::string> directories;
  GitConfig config;
  int is_bare = 0;
  if (git_repository_config_snapshot(config.out(), users) == 0) {
    git_config_get_bool(&is_bare, config, "core.bare");
  }
  if (is_bare == 0) directories.emplace_back();
  for (const std::string& name : WorktreeNames(tree, ""))
    directories.push_back("worktrees/" + name);
  std::set<std::string> branches;
  for (const std::string& directory : directories) {
    branches.insert(BranchRef(BranchNamedBy(PointerAt(tree, directory, "HEAD"))));
    branches.insert(PointerAt(tree, directory, "rebase-merge/head-name"));
    branches.insert(PointerAt(tree, directory, "rebase-apply/head-name"));
  }
  return branches;
}

void StageObjects(Tree& tree, const std::string& git_directory, const std::string& known,
                  const std::string& staged) {
  const std::string objects = Beneath(git_directory, "objects");
  tree.Walk(objects, [&](const std::string& path, const struct stat& found) {
    const std::string name = path.substr(objects.size() + 1);
    if (!S_ISREG(found.st_mode) || !IsObjectFile(name)) return DirectoryOf(name).empty();
    if ((!known.empty() && access(JoinPath(known, name).c_str(), F_OK) == 0) ||
        access(JoinPath(staged, name).c_str(), F_OK) == 0) {
      return false;
    }
    const UniqueFd file(openat(tree.Directory(DirectoryOf(path)), NameOf(path).c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || fstat(file.get(), &status) == -1 || !S_ISREG(status.st_mode)) return false;
    const std::string directory = JoinPath(staged, DirectoryOf(name));
    MakeDirectories(directory);
    CloneFile(file.get(), status, Open(directory, O_RDONLY | O_DIRECTORY).get(), NameOf(name));
    return false;
  });
}

}  // namespace agentjail::sessions
