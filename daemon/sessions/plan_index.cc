// The user's index follows their HEAD, and then gets what the session staged.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/merge.h"
#include "daemon/sessions/report.h"
#include "daemon/sessions/repository_plan.h"

namespace agentjail::sessions {
namespace {

// False, with the reason as the plan's obstacle, if libgit2 cannot read it.
bool OpenUsersIndex(RepositoryPlan& git, GitIndex& index) {
  try {
    CheckGit(git_repository_index(index.out(), git.users), "read the project's git index");
    return true;
  } catch (const UserError& error) {
    git.plan.obstacle = error.what();
    return false;
  }
}

bool IsWellFormed(const git_index_entry& item) {
  const auto is_odd = [](std::string_view name) {
    return name.empty() || name == "." || name == "..";
  };
  const uint32_t modes[] = {GIT_FILEMODE_BLOB, GIT_FILEMODE_BLOB_EXECUTABLE, GIT_FILEMODE_LINK,
                            GIT_FILEMODE_COMMIT};
  const std::string_view path = item.path;
  return std::ranges::count(modes, item.mode) > 0 && path.size() < 4096 &&
         std::ranges::none_of(Split(path, '/'), is_odd);
}

Entries StagedIn(RepositoryPlan& git, const v1::StoredRepository& state) {
  Entries staged = ReadStaged(git, state.index(), git.repository.first.head());
  for (const auto& entry : state.staged()) staged[entry.path()] = {entry.mode(), entry.id()};
  return staged;
}

class StagedPlanner {
 public:
  explicit StagedPlanner(RepositoryPlan& git) : git_(git), objects_(git.objects) {}

  void Run() {
    const v1::StoredRepository& now = git_.repository.now;
    const bool is_read = git_.Try("what is only in its git index", [&] {
      was_ = StagedIn(git_, git_.repository.base);
      is_ = ReadStaged(git_, now.index(), now.head());
      Clean();
    });
    if (!is_read) is_ = was_;
    Entries next = is_;
    for (const auto& [path, entry] : is_) {
      if (was_.contains(path) && was_.at(path) == entry) continue;
      if (!Stage(path, entry)) next.erase(path);
    }
    for (const auto& [path, entry] : was_) {
      if (!is_.contains(path)) Unstage(path, entry);
    }
    for (const auto& [path, entry] : next) {
      v1::StoredRepository::Staged& staged = *git_.next.add_staged();
      staged.set_path(path);
      staged.set_mode(entry.mode);
      staged.set_id(entry.id);
    }
    git_.staged_changed = next != was_;
  }

 private:
  // A `git checkout .` would bring a protected file out of the index.
  void Clean() {
    Entries changed;
    for (const auto& [path, entry] : is_) {
      if (!was_.contains(path) || was_.at(path) != entry) changed[path] = entry;
    }
    if (changed.empty()) return;
    const Id tree =
        git_.cleaner.TreeAfter(objects_.Edit(git_.TreeOf(git_.head), changed),
                               git_.head.empty() ? std::vector<Id>() : std::vector{git_.head});
    for (const auto& [path, entry] : changed) {
      const Entry cleaned = Stored(tree, path);
      if (cleaned == Stored(git_.TreeOf(git_.head), path)) {
        is_.erase(path);
      } else {
        is_[path] = cleaned;
      }
    }
  }

  Entry Stored(const Id& tree, const std::string& path) const {
    const Entry entry = objects_.Find(tree, path);
    return entry.IsFile() ? entry : Entry{};
  }

  // Whether the user's index can stand for the session's there.
  bool Follows(const std::string& path) {
    if (!git_.head_arrives || git_.IsBusy(git_.repository.now) || git_.displaced.contains(path) ||
        HasConflict(git_.plan.report, Beneath(git_.top, path))) {
      return false;
    }
    if (index_ == nullptr && !OpenUsersIndex(git_, index_)) return false;
    const git_index_entry* sides[3];
    return git_index_conflict_get(&sides[0], &sides[1], &sides[2], index_, path.c_str()) != 0;
  }

  void Set(const std::string& path, const Entry& entry) {
    const Entry users = StagedAt(index_, path);
    if (users != entry) git_.plan.report.add_staged(Beneath(git_.top, path));
    git_.index[path] = {users, entry};
  }

  // Returns whether the user's index gets it.
  bool Stage(const std::string& path, const Entry& entry) {
    if (Follows(path)) {
      // Where nothing was staged, it is a change to the commit that both indexes are about to have.
      const auto planned = git_.index.find(path);
      const bool was_staged = was_.contains(path);
      const Entry ours = planned == git_.index.end() || was_staged ? StagedAt(index_, path)
                                                                   : planned->second.second;
      const Entry base = was_staged ? was_.at(path) : Stored(git_.TreeOf(git_.head), path);
      if (const std::optional<Entry> merged = MergeEntries(objects_, base, ours, entry)) {
        Set(path, *merged);
        return true;
      }
    }
    const std::optional<Tree::Content> content =
        git_.plan.workspace.work.Read(Beneath(git_.top, path));
    const Entry file =
        content ? Entry{ModeOf(content->status), objects_.Store(content->bytes)} : Entry{};
    const bool is_only_copy = entry.IsFile() && !git_.filters.Matches(path, file, entry);
    if (is_only_copy || git_.displaced_files.contains(path)) git_.displaced_staged[path] = entry;
    return false;
  }

  // The session has committed, stashed or reset what was staged.
  void Unstage(const std::string& path, const Entry& entry) {
    if (git_.kept_edits.contains(path) || git_.cleaner.IsProtected(path, entry) || !Follows(path)) {
      return;
    }
    if (StagedAt(index_, path) == entry) {
      Set(path, Stored(git_.TreeOf(git_.Planned(git_.head_ref)), path));
    }
  }

  RepositoryPlan& git_;
  Objects& objects_;
  GitIndex index_;
  Entries was_;
  Entries is_;
};

}  // namespace

Entries ReadStaged(RepositoryPlan& git, const std::string& bytes, const Id& commit) {
  Entries staged;
  if (bytes.empty()) return staged;
  GitIndex index;
  CheckGit(git_index_open(index.out(), git.plan.workspace.WriteScratchFile(bytes).c_str()),
           "read it");
  git.objects.Compare("", git.TreeOf(commit), [&](auto& path, auto&, const Entry& entry) {
    staged.emplace_hint(staged.end(), path, entry);
  });
  Entries committed = std::exchange(staged, {});
  for (size_t i = 0; i < git_index_entrycount(index); ++i) {
    const git_index_entry& item = *git_index_get_byindex(index, i);
    const Entry entry{item.mode, FromOid(&item.id)};
    // The sides of a conflict are in commits, and an intent to add has no content.
    const bool counts = git_index_entry_stage(&item) == 0 &&
                        (item.flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD) == 0;
    if (counts && entry != EntryAt(committed, item.path) && IsWellFormed(item) &&
        (item.mode == GIT_FILEMODE_COMMIT || git.objects.Has(entry.id))) {
      staged[item.path] = entry;
    }
    committed.erase(item.path);
  }
  for (const auto& [path, entry] : committed) staged[path] = {};
  return staged;
}

bool FollowHead(RepositoryPlan& git, const Id& head) {
  GitIndex index;
  if (!OpenUsersIndex(git, index)) return true;
  bool clean = true;
  const auto follow = [&](const std::string& path, const Entry& before, Entry after) {
    const Entry staged = StagedAt(index, path);
    if (staged == after) return;
    const std::string whole = Beneath(git.top, path);
    const bool is_superseded =
        staged == EntryAt(git.plan.changes.base, whole).InGit() && !git.kept_edits.contains(path);
    if (staged != before && !is_superseded) {
      const auto outcome = git.plan.outcomes.find(whole);
      const auto was_in_copy = [&] {
        const Entries was = StagedIn(git, git.repository.base);
        return was.contains(path) && was.at(path) == staged;
      };
      if (const std::optional<Entry> merged = MergeEntries(git.objects, before, staged, after)) {
        after = *merged;
      } else if ((outcome == git.plan.outcomes.end() || outcome->second.first.InGit() != staged) &&
                 !was_in_copy()) {
        AddConflict(git.plan.report, whole, "you have staged another change to it");
        clean = false;
      }
    }
    git.index[path] = {staged, after};
  };
  git.objects.Compare(git.TreeOf(git.users_head), git.TreeOf(head), follow);
  if (!clean) git.index.clear();
  return clean;
}

void PlanStaged(RepositoryPlan& git) { StagedPlanner(git).Run(); }

}  // namespace agentjail::sessions
