#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/sessions/git.h"

namespace agentjail::sessions {

// A session's private store of git objects, which no sandbox can reach, joined with other object
// directories that are only read. Each object is checked against its ID when it is read. For one
// thread. An empty ID stands for the empty tree.
class Objects {
 public:
  // Makes the store if need be.
  explicit Objects(std::string directory);
  void AddSource(const std::string& objects_directory);
  void Refresh();  // After a source has gained packs.
  git_repository* repository() const { return repository_; }

  bool Has(const Id& id) const;
  git_object_t TypeOf(const Id& id) const;
  size_t SizeOf(const Id& id) const;
  std::string Read(const Id& id) const;

  // Both put the blob in the store itself. After `Secure`, a power cut does not lose it.
  Id Store(std::string_view content);
  void Keep(const Id& blob);
  void Secure(const Id& blob) const;

  Id Write(std::string_view content, git_object_t type);

  // Copies an object that `target` lacks, but nothing that it refers to.
  void CopyTo(git_odb* target, const Id& id, git_object_t type) const;

  GitCommit Commit(const Id& id) const;
  Id TreeOf(const Id& commit) const;
  std::vector<Id> ParentsOf(const Id& commit) const;  // None if the commit is out of reach.
  Id TargetOf(const Id& tag) const;
  GitTree LoadTree(const Id& id);

  // One level. Throws UserError for a tree that git would not make.
  Entries List(const Id& tree) const;
  Entry Find(const Id& tree, std::string_view path) const;

  // Visits each path, other than a directory's, at which two trees differ.
  using Difference = std::function<void(const std::string& path, const Entry&, const Entry&)>;
  void Compare(const Id& before, const Id& after, const Difference& visit) const;

  // `tree` with these paths set or removed.
  Id Edit(const Id& tree, const Entries& edits);

 private:
  std::pair<git_object_t, size_t> Header(const Id& id) const;
  GitObject Load(const Id& id) const;

  const std::string directory_;
  GitRepository repository_;
  GitOdb all_;
  GitOdb own_;
};

}  // namespace agentjail::sessions
