#include "daemon/sessions/cleaner.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "daemon/sessions/guard.h"
#include "daemon/sessions/history.h"

namespace agentjail::sessions {

Cleaner::Cleaner(Plan& plan, const Repository& repository)
    : plan_(plan), objects_(plan.workspace.objects), top_(repository.first.path()) {
  CheckGit(git_repository_odb(known_.out(), repository.users), "open the project's git objects");
}

Id Cleaner::Commit(const Id& tip) {
  const auto done = [&](const Id& id) { return cleaned_.contains(id) || Holds(known_, id); };
  const auto cleaned = [&](const Id& id) { return cleaned_.contains(id) ? cleaned_[id] : id; };
  for (const Id& id : CommitsUpTo(objects_, tip, done)) {
    const std::vector<Id> original_parents = objects_.ParentsOf(id);
    std::vector<Id> parents(original_parents.size());
    std::ranges::transform(original_parents, parents.begin(), cleaned);
    const Id tree = TreeAfter(objects_.TreeOf(id), parents);
    const bool same = parents == original_parents && tree == objects_.TreeOf(id);
    cleaned_[id] = same ? id : Recommit(objects_, id, tree, parents);
    if (!same) plan_.rewritten[id] = cleaned_[id];
  }
  return cleaned(tip);
}

// The third parent holds the untracked files.
Id Cleaner::Stash(const Id& entry) {
  if (const std::vector<Id> parents = objects_.ParentsOf(entry); parents.size() > 2) {
    beside_ = objects_.TreeOf(entry);
    Commit(parents[2]);
    beside_.clear();
  }
  return Commit(entry);
}

Id Cleaner::Any(const Id& id) {
  if (Holds(known_, id)) return id;
  const std::vector<Id> chain = Peel(objects_, id);
  const git_object_t type = objects_.TypeOf(chain.back());
  Id cleaned = type == GIT_OBJECT_COMMIT ? Commit(chain.back())
               : type == GIT_OBJECT_TREE ? TreeAfter(chain.back(), {})
                                         : chain.back();
  if (cleaned == chain.back()) return id;
  for (auto tag = chain.rbegin() + 1; tag != chain.rend(); ++tag) cleaned = Retag(*tag, cleaned);
  return cleaned;
}

// A tag like `tag`, less its signature.
Id Cleaner::Retag(const Id& tag, const Id& target) {
  std::string text = objects_.Read(tag);
  text.replace(0, text.find('\n'), "object " + ToHex(target));
  for (const char* kind : {"PGP SIGNATURE", "SSH SIGNATURE", "SIGNED MESSAGE"}) {
    const size_t start = text.rfind(std::string("\n-----BEGIN ") + kind + "-----\n");
    if (start != text.npos) text.resize(start + 1);
  }
  return objects_.Write(text, GIT_OBJECT_TAG);
}

void Cleaner::RequireWhole(const Id& tip) {
  const auto require = [&](const std::string& path, const Entry&, const Entry& entry) {
    if (entry.mode == 0 || entry.mode == GIT_FILEMODE_COMMIT || Holds(known_, entry.id)) return;
    if (objects_.Has(entry.id) && objects_.SizeOf(entry.id) <= kMaxFileBytes) return;
    throw UserError("a version of " + path + " is missing, or larger than 1 GiB");
  };
  const auto done = [&](const Id& id) { return whole_.contains(id) || Holds(known_, id); };
  for (const Id& id : CommitsUpTo(objects_, tip, done)) {
    const std::vector<Id> parents = objects_.ParentsOf(id);
    objects_.Compare(parents.empty() ? "" : objects_.TreeOf(parents[0]), objects_.TreeOf(id),
                     require);
    whole_.insert(id);
  }
}

bool Cleaner::IsProtected(const std::string& path, const Entry& entry) const {
  const std::string whole = Beneath(top_, path);
  const auto change = plan_.changes.paths.find(whole);
  return (change != plan_.changes.paths.end() && !change->second.withheld.empty()) ||
         !plan_.guard(whole, entry).empty();
}

// A checkout puts the commit's files beside those that the apply brings, and the user's own.
bool Cleaner::IsOfBareRepository(const Id& tree, const std::string& path) {
  return ConfiguresBareRepository(path, [&](const std::string& other) {
    return objects_.Find(tree, other).mode != 0 || objects_.Find(beside_, other).mode != 0 ||
           plan_.workspace.work.Stat(Beneath(top_, other)) ||
           plan_.workspace.project.Stat(Beneath(top_, other));
  });
}

Id Cleaner::TreeAfter(const Id& tree, const std::vector<Id>& parents) {
  Entries edits;
  const auto inspect = [&](const std::string& path, const Entry& before, const Entry& after) {
    const bool bare = after.IsFile() && IsOfBareRepository(tree, path);
    if (!bare && !IsProtected(path, after)) {
      // A submodule's commit must be one that the project gets.
      const auto moved = plan_.rewritten.find(after.mode == GIT_FILEMODE_COMMIT ? after.id : "");
      if (moved != plan_.rewritten.end()) edits[path] = {after.mode, moved->second};
      return;
    }
    const auto has_it = [&](const Id& parent) {
      const Id theirs = objects_.TreeOf(parent);
      return objects_.Find(theirs, path) == after && (!bare || IsOfBareRepository(theirs, path));
    };
    if (parents.size() > 1 && std::ranges::any_of(parents, has_it)) return;
    edits[path] = before;
    if (stripped_.size() < 20) stripped_.insert(path);
  };
  objects_.Compare(parents.empty() ? "" : objects_.TreeOf(parents[0]), tree, inspect);
  return edits.empty() ? tree : objects_.Edit(tree, edits);
}

}  // namespace agentjail::sessions
