// The session's stash entries go on top of the user's, and so does uncommitted work that has no
// place in the user's checkout. No entry of the user's is ever dropped.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

using StashEntry = v1::StoredRepository::Stash;

constexpr int kMaxCarriedStashes = 1000;

class StashPlanner {
 public:
  explicit StashPlanner(RepositoryPlan& git) : git_(git), objects_(git.objects) {
    for (const Id& id : LogOf(git.users, kStash)) users_.insert(id);
    users_.insert(git.Planned(kStash));
  }

  void Run() {
    CarryEntries();
    for (const Worktree& worktree : git_.repository.new_worktrees) {
      git_.Try("the worktree " + worktree.named_path, [&] { CarryWorktree(worktree); });
    }
    Make(git_.head, git_.repository.now.branch(), git_.displaced_staged, git_.displaced_files,
         "uncommitted in the session " + git_.session);
  }

 private:
  static bool Lists(const v1::StoredRepository& state, const Id& id) {
    return std::ranges::count(state.stashes(), id, &StashEntry::id) > 0;
  }

  void CarryEntries() {
    const Repository& repository = git_.repository;
    if (repository.now.stashes_size() > repository.base.stashes_size() + kMaxCarriedStashes) {
      throw UserError("the session has more new stash entries than the limit of " +
                      std::to_string(kMaxCarriedStashes) + "; drop some there");
    }
    git_.next.clear_stashes();
    for (const StashEntry& entry : repository.now.stashes()) {
      const auto carry = [&] {
        if (Lists(repository.first, entry.id())) return;
        // Also one that was applied before, since what is taken out of it is still to be named.
        const Id cleaned = git_.cleaner.Stash(entry.id());
        if (!Lists(repository.base, entry.id())) Add(cleaned, entry.message());
      };
      if (git_.Try("the stash entry '" + entry.message() + "'", carry)) {
        *git_.next.add_stashes() = entry;
      }
    }
    for (const StashEntry& entry : repository.base.stashes()) {
      if (Lists(repository.now, entry.id()) || !users_.contains(entry.id())) continue;
      git_.Note("the session popped or dropped the stash entry '" + entry.message() +
                "'; yours stays");
    }
  }

  void Add(const Id& id, const std::string& message) {
    if (objects_.ParentsOf(id).size() < 2) throw UserError("git would not take it for one");
    git_.cleaner.RequireWhole(id);
    if (!users_.insert(id).second) return;
    StashEntry& added = *git_.steps.add_added_stashes();
    added.set_id(id);
    added.set_message(Printable(message));
  }

  // The same work gives the same entry, so a later apply does not add it again.
  void Make(Id head, const std::string& branch, const Entries& staged, const Entries& files,
            const std::string& what) {
    if (staged.empty() && files.empty()) return;
    GitSignature author;
    const git_time_t time = head.empty() ? 0 : git_commit_time(objects_.Commit(head));
    CheckGit(git_signature_new(author.out(), "agentjail", "agentjail@localhost", time, 0), "sign");
    if (head.empty()) head = MakeCommit(objects_, author, "No commit yet\n", "", {});
    const std::string place = branch.empty() ? "(no branch)" : branch;
    const Id index_tree =
        git_.cleaner.TreeAfter(objects_.Edit(objects_.TreeOf(head), staged), {head});
    const Id tree = git_.cleaner.TreeAfter(objects_.Edit(index_tree, files), {head});
    if (index_tree == objects_.TreeOf(head) && tree == index_tree) return;
    const std::string message = Printable("On " + place + ": " + what);
    const Id index =
        MakeCommit(objects_, author, "index on " + Printable(place) + "\n", index_tree, {head});
    const Id entry = MakeCommit(objects_, author, message + "\n", tree, {head, index});
    if (std::ranges::count(git_.next.made_stashes(), entry) > 0) return;
    git_.next.add_made_stashes(entry);
    Add(entry, message);
  }

  // Its commits come back with its branch. The worktree itself is not made in the project.
  void CarryWorktree(const Worktree& worktree) {
    const Id head = git_.cleaner.Commit(worktree.head);
    const Entries staged = ReadStaged(git_, worktree.index, worktree.head);
    Entries files;
    if (worktree.path.empty()) {
      git_.LeaveBehind("uncommitted files of the worktree " + worktree.named_path +
                       " are left out: it is not in the session's copy");
    } else {
      files = UncommittedFiles(worktree.path, objects_.Edit(git_.TreeOf(head), staged));
    }
    Make(head, worktree.branch, staged, files,
         "uncommitted in the worktree " + worktree.name + " of the session " + git_.session);
  }

  Entries UncommittedFiles(const std::string& directory, const Id& tree) {
    Workspace& workspace = git_.plan.workspace;
    Entries unseen;
    Entries files;
    size_t left_out = 0;
    objects_.Compare("", tree,
                     [&](auto& path, auto&, const Entry& entry) { unseen[path] = entry; });
    const auto visit = [&](const std::string& whole, const struct stat& status) {
      const std::string path = Within(directory, whole);
      const bool is_directory = S_ISDIR(status.st_mode);
      const Entry stored = objects_.Find(tree, path);
      if (path == ".git" || ModeOf(status) == 0) return false;
      if (NameOf(path) == ".git" ||
          (stored.mode == 0 && workspace.MatchesIgnoreRule(whole, is_directory))) {
        ++left_out;
        return false;
      }
      if (is_directory && stored.mode != GIT_FILEMODE_COMMIT) return true;
      unseen.erase(path);
      if (is_directory) {
        left_out += workspace.work.Stat(Beneath(whole, ".git")) ? 1 : 0;
      } else if (const std::optional<Tree::Content> content = workspace.work.Read(whole)) {
        const Entry file{ModeOf(content->status), BlobId(content->bytes)};
        if (file.InGit() == stored) return false;
        objects_.Store(content->bytes);
        if (!git_.filters.Matches(path, file, stored)) files[path] = file;
      } else {
        ++left_out;
      }
      return false;
    };
    left_out += workspace.work.Walk(directory, visit).size();
    for (const auto& [path, entry] : unseen) files[path] = {};
    if (left_out > 0) {
      git_.LeaveBehind("ignored or unreadable files and submodules of the worktree " + directory +
                       " are left out (" + std::to_string(left_out) + ")");
    }
    return files;
  }

  RepositoryPlan& git_;
  Objects& objects_;
  std::set<Id> users_;
};

}  // namespace

void PlanStashes(RepositoryPlan& git) { StashPlanner(git).Run(); }

}  // namespace agentjail::sessions
