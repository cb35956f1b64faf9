#pragma once

#include <git2.h>
#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// libgit2 with owners and exceptions, and the values that sessions pass around.
namespace agentjail::sessions {

// An object's ID as its 20 bytes; empty for none.
using Id = std::string;

inline constexpr std::string_view kBranches = "refs/heads/";
inline constexpr std::string_view kRemotes = "refs/remotes/";
inline constexpr char kStash[] = "refs/stash";

inline std::string BranchRef(const std::string& name) { return std::string(kBranches) + name; }
bool IsValidRef(const std::string& ref);

Id ParseId(std::string_view hex);  // Empty if it is none.
Id FromOid(const git_oid* oid);
git_oid ToOid(const Id& id);
Id BlobId(std::string_view content);

// What is at a path. A mode of 0 means nothing.
struct Entry {
  uint32_t mode = 0;
  Id id;

  bool operator==(const Entry&) const = default;
  bool IsFile() const { return mode != 0 && !S_ISDIR(mode); }

  // With one of the few modes that git keeps.
  Entry InGit() const;
};
using Entries = std::map<std::string, Entry, std::less<>>;

Entry EntryAt(const Entries& entries, std::string_view path);

// The type and permissions of a file, link or directory; 0 for anything else.
uint32_t ModeOf(const struct stat& status);

// Throws UserError, with libgit2's message, if `result` is a failure.
int CheckGit(int result, std::string_view operation);

template <typename T, void (*kFree)(T*)>
class GitHandle {
 public:
  GitHandle() = default;
  GitHandle(const GitHandle&) = delete;
  GitHandle(GitHandle&& other) noexcept { std::swap(pointer_, other.pointer_); }
  ~GitHandle() { kFree(pointer_); }

  T** out() { return &pointer_; }
  operator T*() const { return pointer_; }  // NOLINT(google-explicit-constructor)

 private:
  T* pointer_ = nullptr;
};
using GitCommit = GitHandle<git_commit, git_commit_free>;
using GitConfig = GitHandle<git_config, git_config_free>;
using GitIndex = GitHandle<git_index, git_index_free>;
using GitObject = GitHandle<git_odb_object, git_odb_object_free>;
using GitOdb = GitHandle<git_odb, git_odb_free>;
using GitReference = GitHandle<git_reference, git_reference_free>;
using GitReflog = GitHandle<git_reflog, git_reflog_free>;
using GitRepository = GitHandle<git_repository, git_repository_free>;
using GitSignature = GitHandle<git_signature, git_signature_free>;
using GitTree = GitHandle<git_tree, git_tree_free>;

// One of the user's own repositories. Null if there is none, or libgit2 cannot read it.
GitRepository OpenUsersRepository(const std::string& work_tree);
std::string ObjectsDirectory(git_repository* repository);

// What a ref leads to; empty if it is absent or unborn.
Id TipOf(git_repository* repository, const std::string& ref);

// With an empty ID for a symbolic one.
std::map<std::string, Id> RefsOf(git_repository* repository);

// The ref that HEAD names, or "HEAD" if it is detached.
std::string HeadRefOf(git_repository* repository);

// The IDs in a ref's log, newest first.
std::vector<Id> LogOf(git_repository* repository, const std::string& ref);

// The user as git knows them, now; agentjail if it does not.
GitSignature SignatureFor(git_repository* repository);

Entry StagedAt(git_index* index, const std::string& path);

// Takes out of a copied configuration file, if there is one, where its work tree was.
void ForgetWorkTree(const std::string& config_file);

}  // namespace agentjail::sessions
