// Gives each ref that the session moved to the user's ref of that name. Where that would lose or
// hide something of the user's, the session's work gets a name of its own.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

using StoredRef = v1::StoredRepository::Ref;

constexpr size_t kMaxCarriedBranches = 100;
constexpr size_t kMaxCarriedRefs = 10'000;
constexpr size_t kMaxRefPart = 240;  // A file's name, with room for ".lock".
constexpr size_t kMaxRefName = 800;
constexpr std::string_view kTags = "refs/tags/";
constexpr std::string_view kNotes = "refs/notes/";

// Refs that git makes for its own use, and drops again.
bool IsTemporary(const std::string& ref) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"refs/bisect/", "refs/rewritten/", "refs/prefetch/"},
      [&](std::string_view start) { return ref.starts_with(start); });
}

// Why a session may not set the ref itself; empty if it may.
std::string WhyReserved(const std::string& ref) {
  if (ref.starts_with("refs/replace/")) return "it would change what git shows for an object";
  const bool is_special = ref.starts_with("refs/agentjail/") || ref.starts_with("refs/worktree/") ||
                          IsWithin(kStash, ref) || std::ranges::count(ref, '/') < 2;
  return is_special ? "its name is reserved" : "";
}

std::string_view KindOf(const std::string& ref) {
  for (const std::string_view kind : {kBranches, kTags, kNotes}) {
    if (ref.starts_with(kind)) return kind;
  }
  return "refs/";
}

std::string ShortName(const std::string& ref) { return ref.substr(KindOf(ref).size()); }

std::map<std::string, StoredRef> AllRefs(const v1::StoredRepository& state) {
  std::map<std::string, StoredRef> refs;
  for (const StoredRef& branch : state.branches()) refs[BranchRef(branch.name())] = branch;
  for (const StoredRef& ref : state.refs()) refs[ref.name()] = ref;
  std::erase_if(refs, [](const auto& ref) { return ref.second.tip().empty(); });
  return refs;
}

class RefPlanner {
 public:
  explicit RefPlanner(RepositoryPlan& git)
      : git_(git),
        objects_(git.objects),
        base_(AllRefs(git.repository.base)),
        now_(AllRefs(git.repository.now)),
        next_(now_),
        in_use_(BranchesInUse(git.users)) {}

  void Run() {
    const std::vector<std::string> moved = MovedRefs();
    MoveHead();
    for (const bool notes : {false, true}) {  // Notes follow commits that get new IDs.
      for (const std::string& ref : moved) {
        if (ref == git_.head_ref || ref.starts_with(kNotes) != notes) continue;
        if (!git_.Try(ref, [&] { Carry(ref); })) KeepBase(ref);
      }
      if (!notes) CarryDetached();
    }
    CarryDeletions();
    RecallWhatWasStripped();
    git_.next.clear_branches();
    git_.next.clear_refs();
    for (const auto& [name, ref] : next_) {
      *(name.starts_with(kBranches) ? git_.next.add_branches() : git_.next.add_refs()) = ref;
    }
  }

 private:
  std::vector<std::string> MovedRefs() {
    std::vector<std::string> moved;
    size_t fetched = 0;
    for (const auto& [name, ref] : now_) {
      const auto old = base_.find(name);
      const bool is_remote = name.starts_with(kRemotes);
      if (is_remote || IsTemporary(name) || !IsValidRef(name) ||
          (old != base_.end() && old->second.tip() == ref.tip())) {
        KeepBase(name);
        const bool is_news = old == base_.end() || old->second.tip() != ref.tip();
        fetched += is_remote && is_news && git_.Planned(name) != ref.tip() ? 1 : 0;
      } else if (git_.Planned(name) != ref.tip()) {
        moved.push_back(name);
      }
    }
    if (fetched > 0) {
      git_.LeaveBehind("changes to remote-tracking branches are left out (" +
                       std::to_string(fetched) + "); git fetch gets them from the remote");
    }
    const size_t branches =
        std::ranges::count_if(moved, [](const auto& ref) { return ref.starts_with(kBranches); });
    if (branches > kMaxCarriedBranches || moved.size() > kMaxCarriedRefs) {
      throw UserError("the session changed more than the limit of " +
                      std::to_string(kMaxCarriedBranches) + " branches or " +
                      std::to_string(kMaxCarriedRefs) + " refs; delete some there");
    }
    return moved;
  }

  // So that the next apply tries it again.
  void KeepBase(const std::string& ref) {
    next_.erase(ref);
    if (base_.contains(ref)) next_[ref] = base_.at(ref);
  }

  Id BaseOf(const std::string& ref) const {
    const auto old = base_.find(ref);
    if (old == base_.end()) return "";
    const Id& id = old->second.carried().empty() ? old->second.tip() : old->second.carried();
    return objects_.Has(id) ? id : "";
  }

  void NoteCarried(const std::string& ref, const Id& tip) {
    const auto next = next_.find(ref);
    if (next != next_.end() && next->second.tip() != tip) next->second.set_carried(tip);
  }

  void MoveHead() {
    const std::string& ref = git_.head_ref;
    const bool is_busy = git_repository_state(git_.users) != GIT_REPOSITORY_STATE_NONE;
    // The branch that a rebase or a bisection will return to is the one that the files belong to.
    const bool is_away = ref == "HEAD" && !git_.IsUsersCheckout(git_.repository.now) &&
                         git_.head != git_.repository.base.head();
    std::optional<Id> head = git_.users_head;
    if (git_.tip != git_.base_tip) {
      git_.ListCommits(ref, git_.tip);
      NoteCarried(ref, git_.tip);
      head = JoinCommits(git_, ref, git_.base_tip, git_.users_head, git_.tip);
    }
    if (is_busy && (is_away || (head && head != git_.users_head))) {
      git_.plan.obstacle = "git is in the middle of a merge, rebase or the like in " +
                           Beneath(git_.plan.workspace.places.project, git_.top) +
                           "; finish or abort it first";
    }
    if (head && (head == git_.users_head || FollowHead(git_, *head))) {
      return git_.SetRef(ref, *head, HowItMoves(git_.users_head, *head, git_.tip));
    }
    git_.head_arrives = false;
    KeepBase(ref);
    if (git_.IsUsersCheckout(git_.repository.now)) {
      git_.next.set_head(git_.base_tip);
    }
    SetAside(ref == "HEAD" ? BranchRef("detached") : ref, git_.tip, "it conflicts with yours");
  }

  std::string HowItMoves(const Id& before, const Id& after, const Id& sessions) const {
    if (before == after) return "";
    if (after != sessions) {
      return IsAncestor(objects_, sessions, after) ? "merged with yours" : "replayed on yours";
    }
    return IsAncestor(objects_, before, after) ? "" : "rewritten";
  }

  void Carry(const std::string& ref) {
    const std::string_view kind = KindOf(ref);
    const bool holds_commits = kind == kBranches || kind == kNotes;
    const Id& original = now_.at(ref).tip();
    Id tip = holds_commits ? git_.cleaner.Commit(original) : git_.cleaner.Any(original);
    if (kind == kNotes) tip = FollowRewrittenCommits(git_, tip);
    const Id object = Peel(objects_, tip).back();
    const bool is_commit = objects_.TypeOf(object) == GIT_OBJECT_COMMIT;
    if (holds_commits && (!is_commit || object != tip)) throw UserError("it names no commit");
    if (kind == kTags && is_commit && tip != original &&
        git_.fetched.Contains(Peel(objects_, original).back())) {
      throw UserError("it would differ from the remote's; git fetch gets that");
    }
    if (is_commit) git_.cleaner.RequireWhole(object);
    if (is_commit && kind != kNotes) git_.ListCommits(ref, object);
    NoteCarried(ref, tip);
    const Id ours = git_.Planned(ref);
    if (ours == tip) return;
    std::string obstacle = WhyReserved(ref);
    if (obstacle.empty() && ours.empty()) {
      obstacle = IsFree(ref) ? "" : "its name is taken";
      if (obstacle.empty()) git_.SetRef(ref, tip);
    } else if (obstacle.empty()) {
      obstacle = kind == kBranches ? MoveBranch(ref, ours, tip) : MoveOther(ref, ours, tip);
    }
    if (obstacle.empty()) return;
    KeepBase(ref);
    SetAside(ref, tip, obstacle);
  }

  // These two return why they cannot, or "".
  std::string MoveBranch(const std::string& ref, const Id& ours, const Id& theirs) {
    const Id base = BaseOf(ref);
    if (ours != base && IsAncestor(objects_, theirs, ours)) return "";
    if (in_use_.contains(ref)) return "another worktree has it checked out";
    if (base.empty() && !IsAncestor(objects_, ours, theirs)) return "you made one of that name";
    const std::optional<Id> joined = JoinCommits(git_, ref, base, ours, theirs);
    if (!joined) return "it conflicts with yours";
    git_.SetRef(ref, *joined, HowItMoves(ours, *joined, theirs));
    return "";
  }

  std::string MoveOther(const std::string& ref, const Id& ours, const Id& theirs) {
    if (KindOf(ref) == kNotes) {
      const Id joined = JoinNotes(git_, BaseOf(ref), ours, theirs);
      git_.SetRef(ref, joined, joined == theirs ? "" : "merged with yours");
      return "";
    }
    if (ours != BaseOf(ref)) return "you have another of that name";
    // Unlike a branch, it has no log in which the old one could be found.
    if (!IsCommit(ours) || !IsCommit(theirs) || !IsAncestor(objects_, ours, theirs)) {
      git_.SetRef("refs/agentjail/" + git_.session + "-replaced-" + ToHex(ours).substr(0, 10), ours,
                  "what " + ref + " was");
    }
    git_.SetRef(ref, theirs);
    return "";
  }

  bool IsCommit(const Id& id) const {
    return objects_.Has(id) && objects_.TypeOf(id) == GIT_OBJECT_COMMIT;
  }

  // Whether git can make the ref, and it would not hide another that has the same short name.
  bool IsFree(const std::string& ref) const {
    const std::string name = ShortName(ref);
    const auto is_long = [](std::string_view part) { return part.size() > kMaxRefPart; };
    if (!IsValidRef(ref) || name == "HEAD" || name.starts_with('-') || !ParseId(name).empty() ||
        ref.size() > kMaxRefName || std::ranges::any_of(Split(ref, '/'), is_long) ||
        in_use_.contains(ref)) {
      return false;
    }
    const auto nests = [&](const auto& refs) {
      for (std::string at = ref; !at.empty(); at = DirectoryOf(at)) {
        if (refs.contains(at)) return true;
      }
      const auto beneath = refs.lower_bound(ref + "/");
      return beneath != refs.end() && IsWithin(ref, beneath->first);
    };
    if (nests(git_.users_refs) || nests(git_.refs)) return false;
    for (const char* start : {"", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"}) {
      if (KindOf(ref) != kNotes && git_.users_refs.contains(start + name)) return false;
    }
    return !git_.users_refs.contains(std::string(kRemotes) + name + "/HEAD");
  }

  void SetAside(const std::string& ref, const Id& tip, const std::string& why) {
    const std::string kind(KindOf(ref));
    const std::string start = kind == "refs/" ? "refs/agentjail/" : kind;
    const std::string detail = "the session's " + (kind == "refs/" ? ref : ShortName(ref)) +
                               (why.empty() ? " commits" : ": " + why);
    for (const std::string& aside :
         {start + "session/" + git_.session + "/" + ShortName(ref),
          start + "session-" + ToHex(tip).substr(0, 10), start + "session-" + ToHex(tip)}) {
      const Id ours = git_.Planned(aside);
      const bool are_branches = kind == kBranches && !ours.empty();
      if (ours == tip || (are_branches && IsAncestor(objects_, tip, ours))) return;
      const bool can_advance =
          are_branches && !in_use_.contains(aside) && IsAncestor(objects_, ours, tip);
      if (ours.empty() ? IsFree(aside) : can_advance) return git_.SetRef(aside, tip, detail);
    }
    throw UserError("no name is free for the session's " + ref + "; rename it there");
  }

  // Newest first, since one may lead to the others.
  void CarryDetached() {
    const v1::StoredRepository& base = git_.repository.base;
    std::set<Id> done(base.detached().begin(), base.detached().end());
    if (!base.complete()) {
      for (const Id& id : LogOf(git_.users, "HEAD")) done.insert(id);
    }
    const auto& all = git_.repository.now.detached();
    git_.next.clear_detached();
    std::set<Id> failed;
    for (auto id = all.rbegin(); id != all.rend(); ++id) {
      if (!done.insert(*id).second || !IsCommit(*id)) continue;
      const auto carry = [&] {
        if (git_.fetched.Contains(*id)) return;
        const Id tip = git_.cleaner.Commit(*id);
        if (git_.new_commits.contains(tip) || git_.users_history.Contains(tip)) return;
        git_.cleaner.RequireWhole(tip);
        git_.ListCommits("HEAD", tip);
        SetAside(BranchRef("detached"), tip, "");
      };
      if (!git_.Try("the detached commit " + ToHex(*id).substr(0, 10), carry)) failed.insert(*id);
    }
    for (const Id& id : all) {
      if (!failed.contains(id)) git_.next.add_detached(id);
    }
  }

  // A branch goes only if it was renamed or merged, so that its commits stay on another.
  void CarryDeletions() {
    History kept(objects_);
    for (const auto& [name, ref] : now_) {
      if (name.starts_with(kBranches)) kept.Add(git_.Planned(name));
    }
    for (const auto& [name, ref] : base_) {
      const Id ours = git_.Planned(name);
      if (now_.contains(name) || ours.empty() || name.starts_with(kRemotes) || IsTemporary(name)) {
        continue;
      }
      if (name.starts_with(kBranches) && !in_use_.contains(name) && ours == BaseOf(name) &&
          kept.Contains(ours)) {
        git_.SetRef(name, "", "its commits are on another branch");
      } else if (!now_.empty()) {
        git_.Note("the session deleted or renamed " + name + "; yours stays");
      }
    }
  }

  // What an earlier apply took out is still only in the session.
  void RecallWhatWasStripped() {
    for (const auto& [name, ref] : next_) {
      const auto now = now_.find(name);
      if (!ref.carried().empty() && now != now_.end() && now->second.tip() == ref.tip()) {
        git_.Try(name, [&, &tip = ref.tip()] { git_.cleaner.Any(tip); });
      }
    }
  }

  RepositoryPlan& git_;
  Objects& objects_;
  const std::map<std::string, StoredRef> base_;
  const std::map<std::string, StoredRef> now_;
  std::map<std::string, StoredRef> next_;
  const std::set<std::string> in_use_;
};

}  // namespace

void PlanRefs(RepositoryPlan& git) { RefPlanner(git).Run(); }

}  // namespace agentjail::sessions
