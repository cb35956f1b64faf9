// The session's files are a commit's, plus what is uncommitted. If that commit is not of the user's
// branch, only the uncommitted part is a change to the user's files, as with `git switch`. What the
// session committed on the user's branch takes the place of the rest.

#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

class CheckoutPlanner {
 public:
  explicit CheckoutPlanner(RepositoryPlan& git)
      : git_(git),
        changes_(git.plan.changes),
        now_(git.repository.now),
        busy_(git.IsBusy(now_)),
        base_tree_(git.TreeOf(git.repository.base.head())),
        head_tree_(git.TreeOf(git.head)),
        base_tip_tree_(git.IsUsersCheckout(git.repository.base) ? base_tree_
                                                                : git.TreeOf(git.base_tip)),
        tip_tree_(git.IsUsersCheckout(now_) ? head_tree_ : git.TreeOf(git.tip)) {}

  void Run() {
    std::set<std::string> paths;
    const auto add = [&](std::string path, const Entry&, const Entry&) {
      while (!path.empty() && paths.insert(path).second) path = DirectoryOf(path);
    };
    git_.objects.Compare(base_tree_, base_tip_tree_, add);
    git_.objects.Compare(head_tree_, tip_tree_, add);
    for (const auto& [path, change] : changes_.paths) {
      if (busy_ && IsOwn(path)) paths.insert(Within(git_.top, path));
    }
    for (const std::string& path : paths) {
      if (IsOwn(Beneath(git_.top, path))) Translate(path);
    }
    git_.objects.Compare(git_.TreeOf(git_.base_tip), git_.TreeOf(git_.tip),
                         [&](auto& path, auto& was, auto& is) { FollowCommit(path, was, is); });
    if (busy_) {
      git_.Note("the session is in the middle of " + now_.operation() +
                ", so what it has not committed comes back as a stash entry, not in your files");
    } else if (!git_.IsUsersCheckout(now_) && git_.head != git_.tip) {
      git_.Note("the session is on " + Place() + " and you are not, so your files do not get " +
                "what it committed there");
    }
  }

 private:
  bool IsOwn(const std::string& whole) const {
    return git_.plan.workspace.OwnerOf(whole) == &git_.repository;
  }

  std::string Place() const {
    return now_.branch().empty() ? "a detached HEAD" : "the branch " + now_.branch();
  }

  // All directories are alike, and so are submodules.
  Entry At(const Id& tree, const std::string& path) const {
    const Entry entry = git_.objects.Find(tree, path);
    return S_ISDIR(entry.mode) || entry.mode == GIT_FILEMODE_COMMIT ? Entry{S_IFDIR, ""} : entry;
  }

  static Entry FileOnly(const Entry& entry) { return entry.IsFile() ? entry : Entry{}; }

  // With the permissions of `like`, where git would not tell them apart.
  Entry CheckOut(const std::string& path, const Entry& stored, const Entry& like) {
    if (stored.IsFile() && git_.filters.Matches(path, like, stored)) return like;
    Entry file = git_.filters.CheckOut(path, stored);
    if (like.InGit().mode == stored.mode) file.mode = like.mode;
    return file;
  }

  void Translate(const std::string& path) {
    const std::string whole = Beneath(git_.top, path);
    const auto found = changes_.paths.find(whole);
    const bool changed = found != changes_.paths.end();
    if (changed && !found->second.withheld.empty()) return;
    const Entry old_file = changed ? found->second.before : EntryAt(changes_.base, whole);
    const Entry file = changed ? found->second.after : old_file;
    const Entry in_base = At(base_tree_, path);
    const Entry in_head = At(head_tree_, path);
    const Entry in_base_tip = At(base_tip_tree_, path);
    const Entry in_tip = At(tip_tree_, path);
    const bool is_displaced = busy_ || in_head != in_tip;
    const bool moves = in_base_tip != in_tip;
    if (in_base == in_base_tip && !is_displaced) return;
    // If it is the user who switched, an edit of a file that both branches have merges as usual.
    if (changed && !busy_ && !moves && in_head.IsFile() && in_tip.IsFile() &&
        now_.branch() == git_.repository.first.branch() &&
        in_head == At(git_.repository.first_tree, path)) {
      return;
    }
    const bool uncommitted = (changed || in_head != in_base) &&
                             !git_.filters.Matches(path, FileOnly(file), FileOnly(in_head));
    Changes::Change change{.before = old_file, .after = file, .next_base = file};
    if (is_displaced) {
      git_.displaced.insert(path);
      if (uncommitted) git_.displaced_files[path] = FileOnly(file);
      // The user's files do not get it, so a later apply must not take it for applied.
      if (uncommitted || busy_) {
        change.next_base = in_head == in_base ? old_file : CheckOut(path, in_head, file);
      }
    }
    if (moves || (uncommitted && !is_displaced)) {
      if (in_base != in_base_tip) change.before = CheckOut(path, in_base_tip, old_file);
      if (is_displaced) change.after = CheckOut(path, in_tip, file);
      change.withheld = WhyWithheld(git_.plan.workspace, git_.plan.guard, whole, change.after);
      if (is_displaced && change.after.IsFile() && git_.filters.NeedsProgram(path)) {
        change.withheld = "a git filter makes it; after the apply, check it out from HEAD";
      }
    } else if (changed || change.next_base != old_file) {
      change.elsewhere = uncommitted || (busy_ && in_head == in_base) ? "a stash entry" : Place();
    } else {
      return;
    }
    if (S_ISDIR(change.before.mode) && S_ISDIR(change.after.mode)) change.elsewhere = Place();
    changes_.paths[whole] = std::move(change);
  }

  // The session may have committed an edit that the user has since reverted or stashed. Their file
  // must follow the branch all the same, or their next commit would undo the session's.
  void FollowCommit(const std::string& path, const Entry& was, const Entry& is) {
    const std::string whole = Beneath(git_.top, path);
    const auto found = changes_.paths.find(whole);
    const bool changed = found != changes_.paths.end();
    const Entry base = EntryAt(changes_.base, whole);
    Changes::Change change = changed ? found->second : Changes::Change{base, base};
    if (!IsOwn(whole) || !change.withheld.empty() || !change.elsewhere.empty() ||
        S_ISDIR(change.before.mode) || S_ISDIR(change.after.mode) ||
        git_.objects.Find(git_.TreeOf(git_.users_head), path) != was ||
        git_.filters.Matches(path, change.before, was) ||
        (!changed && !git_.filters.Matches(path, base, is))) {
      return;
    }
    Workspace& workspace = git_.plan.workspace;
    const std::optional<Tree::Content> content = workspace.project.Read(whole);
    if (!content && workspace.project.Stat(whole)) return;
    change.before =
        content ? Entry{ModeOf(content->status), git_.objects.Store(content->bytes)} : Entry{};
    change.withheld = WhyWithheld(workspace, git_.plan.guard, whole, change.after);
    if (git_.filters.Matches(path, change.before, was)) changes_.paths[whole] = std::move(change);
  }

  RepositoryPlan& git_;
  Changes& changes_;
  const v1::StoredRepository& now_;
  const bool busy_;
  const Id base_tree_;
  const Id head_tree_;
  const Id base_tip_tree_;
  const Id tip_tree_;
};

}  // namespace

void PlanCheckout(RepositoryPlan& git) { CheckoutPlanner(git).Run(); }

}  // namespace agentjail::sessions
