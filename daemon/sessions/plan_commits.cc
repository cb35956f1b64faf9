#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/guard.h"
#include "daemon/sessions/history.h"
#include "daemon/sessions/merge.h"
#include "daemon/sessions/plan.h"

namespace agentjail::sessions {
namespace {

constexpr int kMaxCarriedBranches = 100;

Id BranchTip(const v1::StoredRepository& repository, const std::string& name) {
  for (const v1::StoredRepository::Branch& branch : repository.branches()) {
    if (branch.name() == name) return branch.tip();
  }
  return "";
}

bool IsValidRef(const std::string& ref) {
  int valid = 0;
  return ref.find('\0') == ref.npos && git_reference_name_is_valid(&valid, ref.c_str()) == 0 &&
         valid == 1;
}

// Brings one repository's commits to its counterpart in the project.
class CommitPlanner {
 public:
  CommitPlanner(Plan& plan, const Repository& repository)
      : plan_(plan),
        objects_(plan.workspace.objects),
        repository_(repository),
        users_(repository.users),
        top_(repository.first.path()),
        session_(plan.workspace.places.name) {
    CheckGit(git_repository_odb(known_.out(), users_), "open the project's git objects");
    steps_.set_path(top_);
  }

  void List() {
    const Id tip = Cleaned(repository_.now.head());
    for (const Id& id : CommitsSince(objects_, repository_.base.head(), tip)) {
      const GitCommit loaded = objects_.Commit(id);
      const char* summary = git_commit_summary(loaded);
      v1::SessionChanges::Commit& commit = *plan_.report.add_commits();
      commit.set_repository(top_);
      commit.set_id(ToHex(id));
      commit.set_subject(std::string(summary != nullptr ? summary : "").substr(0, 200));
    }
    for (const auto& [name, moved] : MovedBranches()) {
      Cleaned(moved);
      if (name != repository_.now.branch()) Note("the session also changed the branch " + name);
    }
    for (const std::string& path : stripped_) {
      Note("changes to " + path + " are taken out of the commits, which get new IDs");
    }
  }

  void Run() {
    v1::StoredRepository next_base = repository_.now;
    const Id tip = Cleaned(repository_.now.head());
    next_base.set_head(tip);
    if (!tip.empty() && tip != repository_.base.head() && !MoveHead(tip)) {
      next_base.set_head(repository_.base.head());
      const std::string& branch = repository_.now.branch();
      SetAside(IsValidRef("refs/heads/" + branch) ? branch : "detached", tip);
    }
    for (const auto& [name, moved] : MovedBranches()) CarryBranch(name, Cleaned(moved));
    if (next_base.SerializeAsString() != repository_.base.SerializeAsString()) {
      *plan_.steps.add_base_repositories() = std::move(next_base);
    }
    if (!steps_.refs().empty()) *plan_.steps.add_repositories() = std::move(steps_);
  }

 private:
  void Note(const std::string& notice) {
    plan_.report.add_notices(top_.empty() ? notice : top_ + ": " + notice);
  }

  std::map<std::string, Id> MovedBranches() const {
    std::map<std::string, Id> before;
    for (const auto& branch : repository_.base.branches()) before[branch.name()] = branch.tip();
    std::map<std::string, Id> moved;
    for (const v1::StoredRepository::Branch& branch : repository_.now.branches()) {
      if (branch.tip() != before[branch.name()] && IsValidRef("refs/heads/" + branch.name())) {
        moved[branch.name()] = branch.tip();
      }
    }
    if (moved.size() > kMaxCarriedBranches) {
      throw UserError("the session changed more branches than the limit of " +
                      std::to_string(kMaxCarriedBranches) + "; delete some there");
    }
    return moved;
  }

  // The same history, in which no new commit changes a protected file: a later checkout would
  // otherwise bring what the apply withheld.
  Id Cleaned(const Id& tip) {
    const auto done = [&](const Id& id) { return cleaned_.contains(id) || Holds(known_, id); };
    const auto cleaned = [&](const Id& id) { return cleaned_.contains(id) ? cleaned_[id] : id; };
    for (const Id& id : CommitsUpTo(objects_, tip, done)) {
      const std::vector<Id> original_parents = objects_.ParentsOf(id);
      std::vector<Id> parents(original_parents.size());
      std::ranges::transform(original_parents, parents.begin(), cleaned);
      const Id tree = CleanedTree(objects_.TreeOf(id), parents);
      const bool same = parents == original_parents && tree == objects_.TreeOf(id);
      cleaned_[id] = same ? id : Recommit(objects_, id, tree, parents);
    }
    return cleaned(tip);
  }

  // A checkout puts the commit's files beside those that the apply brings.
  bool IsOfBareRepository(const Id& tree, const std::string& path) {
    return ConfiguresBareRepository(path, [&](const std::string& other) {
      return objects_.Find(tree, other).mode != 0 ||
             plan_.workspace.work.Stat(Beneath(top_, other));
    });
  }

  Id CleanedTree(const Id& tree, const std::vector<Id>& parents) {
    Entries restored;
    const auto inspect = [&](const std::string& path, const Entry& before, const Entry& after) {
      const std::string whole = Beneath(top_, path);
      const auto change = plan_.changes.paths.find(whole);
      const bool withheld = change != plan_.changes.paths.end() && !change->second.withheld.empty();
      const bool bare = after.IsFile() && IsOfBareRepository(tree, path);
      if (!withheld && !bare && plan_.guard(whole, after).empty()) return;
      const auto has_it = [&](const Id& parent) {
        const Id theirs = objects_.TreeOf(parent);
        return objects_.Find(theirs, path) == after && (!bare || IsOfBareRepository(theirs, path));
      };
      if (parents.size() > 1 && std::ranges::any_of(parents, has_it)) return;
      restored[path] = before;
      if (stripped_.size() < 20) stripped_.insert(path);
    };
    objects_.Compare(parents.empty() ? "" : objects_.TreeOf(parents[0]), tree, inspect);
    return restored.empty() ? tree : objects_.Edit(tree, restored);
  }

  // Work that was uncommitted at the start may be in both sides' commits, where it conflicts
  // although the files themselves merge.
  std::optional<Entry> AsInWorkingTree(const std::string& path, const Merge::Conflict& conflict) {
    const auto outcome = plan_.outcomes.find(Beneath(top_, path));
    if (outcome == plan_.outcomes.end()) return std::nullopt;
    const auto change = plan_.changes.paths.find(outcome->first);
    if (change == plan_.changes.paths.end()) return std::nullopt;
    if (conflict.ours == change->second.before.InGit()) return conflict.theirs;
    const bool both_committed = conflict.ours == outcome->second.first.InGit() &&
                                conflict.theirs == change->second.after.InGit();
    const bool marked = std::ranges::any_of(
        plan_.report.conflicts(), [&](const auto& each) { return each.path() == outcome->first; });
    if (!both_committed || marked) return std::nullopt;
    return outcome->second.second.InGit();
  }

  std::optional<Id> MergedTree(const Id& base, const Id& ours, const Id& theirs) {
    Merge merge =
        MergeTrees(objects_, objects_.TreeOf(base), objects_.TreeOf(ours), objects_.TreeOf(theirs));
    bool clean = true;
    for (const auto& [path, conflict] : merge.conflicts) {
      if (const std::optional<Entry> settled = AsInWorkingTree(path, conflict)) {
        merge.merged[path] = *settled;
      } else {
        AddConflict(plan_.report, Beneath(top_, path), "in commits, " + conflict.Reason());
        clean = false;
      }
    }
    return clean ? std::optional(objects_.Edit("", merge.merged)) : std::nullopt;
  }

  std::optional<Id> MergeCommit(const Id& base, const Id& ours, const Id& theirs) {
    const std::optional<Id> tree = MergedTree(base, ours, theirs);
    if (!tree) return std::nullopt;
    GitSignature author;
    if (git_signature_default(author.out(), users_) != 0) {
      const GitCommit last = objects_.Commit(ours);
      const git_signature* known = git_commit_committer(last);
      CheckGit(git_signature_now(author.out(), known->name, known->email),
               "sign the merge (set user.name and user.email)");
    }
    return MakeCommit(objects_, author, "Merge session " + session_ + "\n", *tree, {ours, theirs});
  }

  // A merge would bring back the commits that the user has dropped or rewritten.
  std::optional<Id> Replay(const Id& base, Id ours, const Id& theirs) {
    const std::vector<Id> fresh = CommitsSince(objects_, base, theirs);
    std::vector<std::pair<Id, Id>> line;  // Each commit with its first parent, newest first.
    for (Id at = theirs; std::ranges::count(fresh, at) > 0; at = line.back().second) {
      const std::vector<Id> parents = objects_.ParentsOf(at);
      line.emplace_back(at, parents.empty() ? "" : parents[0]);
    }
    for (auto step = line.rbegin(); step != line.rend(); ++step) {
      const std::optional<Id> tree = MergedTree(step->second, ours, step->first);
      if (!tree) return std::nullopt;
      if (*tree == objects_.TreeOf(ours)) continue;
      ours = Recommit(objects_, step->first, *tree,
                      ours.empty() ? std::vector<Id>() : std::vector{ours});
    }
    return ours;
  }

  std::optional<Id> NewHead(const Id& ours, const Id& theirs) {
    const Id& base = repository_.base.head();
    const bool same_branch = repository_.now.branch() == repository_.base.branch();
    if (ours == base && same_branch) return theirs;  // Also if the session amended or rebased.
    if (IsAncestor(objects_, theirs, ours)) return ours;
    if (!IsAncestor(objects_, base, ours)) return Replay(base, ours, theirs);
    if (IsAncestor(objects_, ours, theirs)) return theirs;
    return MergeCommit(base, ours, theirs);
  }

  // The index follows HEAD, and keeps what the user has staged.
  bool PlanIndex(const Id& ours, const Id& head) {
    GitIndex index;
    CheckGit(git_repository_index(index.out(), users_), "read the project's git index");
    bool clean = true;
    const auto follow = [&](const std::string& path, const Entry& before, Entry after) {
      const git_index_entry* item = git_index_get_bypath(index, path.c_str(), 0);
      const Entry staged = item == nullptr ? Entry{} : Entry{item->mode, FromOid(&item->id)};
      if (staged == after) return;
      const std::string whole = Beneath(top_, path);
      if (staged != before && staged != EntryAt(plan_.changes.base, whole).InGit()) {
        const auto alone = [&](const Entry& entry) { return objects_.Edit("", {{"f", entry}}); };
        const Merge merge = MergeTrees(objects_, alone(before), alone(staged), alone(after));
        const auto outcome = plan_.outcomes.find(whole);
        if (merge.conflicts.empty()) {
          after = EntryAt(merge.merged, "f");
        } else if (outcome == plan_.outcomes.end() || outcome->second.first.InGit() != staged) {
          AddConflict(plan_.report, whole, "you have staged another change to it");
          clean = false;
        }
      }
      SetStep(*steps_.add_index(), path, staged, after);
    };
    objects_.Compare(objects_.TreeOf(ours), objects_.TreeOf(head), follow);
    if (!clean) steps_.clear_index();
    return clean;
  }

  std::string HeadRef() const {
    GitReference head;
    CheckGit(git_reference_lookup(head.out(), users_, "HEAD"), "read the project's HEAD");
    const char* target = git_reference_symbolic_target(head);
    return target != nullptr ? target : "HEAD";
  }

  bool MoveHead(const Id& theirs) {
    const Id ours = TipOf(users_, "HEAD");
    const std::optional<Id> head = NewHead(ours, theirs);
    if (!head || *head == ours) return head.has_value();
    if (git_repository_state(users_) != GIT_REPOSITORY_STATE_NONE) {
      throw UserError("git is in the middle of a merge, rebase or the like in " +
                      Beneath(plan_.workspace.places.project, top_) + "; finish or abort it first");
    }
    if (!PlanIndex(ours, *head)) return false;
    SetStep(*steps_.add_refs(), HeadRef(), {0, ours}, {0, *head});
    return true;
  }

  void SetRef(const std::string& branch, const Id& tip) {
    const std::string ref = "refs/heads/" + branch;
    const auto planned = [&](const v1::StoredApply::Step& step) { return step.path() == ref; };
    if (TipOf(users_, ref) == tip || std::ranges::any_of(steps_.refs(), planned)) return;
    SetStep(*steps_.add_refs(), ref, {0, TipOf(users_, ref)}, {0, tip});
    Note("the branch " + branch + " gets the session's commit " + ToHex(tip).substr(0, 10));
  }

  // Whether `name` can lead to `tip` without a loss, and without hiding a tag or a remote's branch.
  bool IsFree(const std::string& name, const Id& tip) {
    GitReference existing;
    if (git_reference_dwim(existing.out(), users_, name.c_str()) == 0) {
      const std::string ref = "refs/heads/" + name;
      return git_reference_name(existing) == ref && git_branch_is_checked_out(existing) == 0 &&
             IsAncestor(objects_, TipOf(users_, ref), tip);
    }
    git_strarray refs{};
    CheckGit(git_reference_list(&refs, users_), "list the project's branches");
    const bool nests = std::any_of(refs.strings, refs.strings + refs.count, [&](const char* ref) {
      return IsWithin(ref, "refs/heads/" + name) || IsWithin("refs/heads/" + name, ref);
    });
    git_strarray_dispose(&refs);
    return !nests && name != "HEAD" && !name.starts_with('-');
  }

  void SetAside(const std::string& name, const Id& tip) {
    const std::string aside = "session/" + session_ + "/" + name;
    SetRef(IsFree(aside, tip) ? aside : "session-" + ToHex(tip).substr(0, 10), tip);
  }

  void CarryBranch(const std::string& name, const Id& tip) {
    const bool is_new = BranchTip(repository_.first, name).empty();
    if (name == repository_.now.branch() && (!is_new || HeadRef() == "refs/heads/" + name)) return;
    is_new&& IsFree(name, tip) ? SetRef(name, tip) : SetAside(name, tip);
  }

  Plan& plan_;
  Objects& objects_;
  const Repository& repository_;
  git_repository* const users_;
  const std::string& top_;
  const std::string& session_;
  GitOdb known_;
  std::map<Id, Id> cleaned_;
  std::set<std::string> stripped_;
  v1::StoredApply::Repository steps_;
};

bool HasNews(Plan& plan, const Repository& repository) {
  const std::string& top = repository.first.path();
  if (repository.now.SerializeAsString() == repository.base.SerializeAsString()) return false;
  return top.empty() ||
         (!plan.workspace.IsIgnored(top, true) && plan.guard(top, {S_IFDIR, ""}).empty());
}

}  // namespace

void ListCommits(Plan& plan) {
  for (const Repository& repository : plan.workspace.repositories) {
    const bool readable = repository.users != nullptr;
    if (!readable && !repository.first.branch().empty() && repository.now.branches().empty()) {
      plan.report.add_notices("if the session has commits in " + repository.first.git_directory() +
                              ", they stay there: this form of repository cannot be read");
    }
    if (!HasNews(plan, repository)) continue;
    if (readable) {
      CommitPlanner(plan, repository).List();
    } else {
      plan.report.add_notices("the commits in " + repository.first.git_directory() +
                              " stay in the session: the project has no readable repository there");
    }
  }
}

void PlanCommits(Plan& plan) {
  for (const Repository& repository : plan.workspace.repositories) {
    if (repository.users != nullptr && HasNews(plan, repository)) {
      CommitPlanner(plan, repository).Run();
    }
  }
}

void ExportCommits(Plan& plan) {
  const Objects& objects = plan.workspace.objects;
  for (const Repository& repository : plan.workspace.repositories) {
    if (repository.users == nullptr) continue;
    GitOdb target;
    CheckGit(git_repository_odb(target.out(), repository.users), "open the project's git objects");
    // The next apply starts from the session's own tip, which a replay leaves out of the branch.
    for (const v1::StoredRepository& next : plan.steps.base_repositories()) {
      if (next.path() == repository.first.path()) Export(objects, next.head(), target);
    }
    for (const v1::StoredApply::Repository& steps : plan.steps.repositories()) {
      if (steps.path() != repository.first.path()) continue;
      for (const v1::StoredApply::Step& ref : steps.refs()) Export(objects, ref.new_id(), target);
      for (const v1::StoredApply::Step& entry : steps.index()) {
        if (entry.new_mode() == 0 || entry.new_mode() == GIT_FILEMODE_COMMIT) continue;
        objects.CopyTo(target, entry.new_id(), GIT_OBJECT_BLOB);
      }
    }
  }
}

}  // namespace agentjail::sessions
