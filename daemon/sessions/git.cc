#include "daemon/sessions/git.h"

#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "daemon/host/git_facts.h"

namespace agentjail::sessions {

bool IsValidRef(const std::string& ref) {
  int valid = 0;
  return ref.find('\0') == ref.npos && git_reference_name_is_valid(&valid, ref.c_str()) == 0 &&
         valid == 1;
}

// Libgit2 sees only what is valid: to report an error it must be initialised, and at a launch it
// may not be.
Id ParseId(std::string_view hex) {
  if (hex.size() != 40 || hex.find_first_not_of("0123456789abcdefABCDEF") != hex.npos) return "";
  git_oid oid{};
  git_oid_fromstrn(&oid, hex.data(), hex.size());
  return FromOid(&oid);
}

Id FromOid(const git_oid* oid) { return {reinterpret_cast<const char*>(oid->id), 20}; }

git_oid ToOid(const Id& id) {
  git_oid oid{};
  id.copy(reinterpret_cast<char*>(oid.id), 20);
  return oid;
}

Id BlobId(std::string_view content) {
  git_oid oid;
  CheckGit(git_odb_hash(&oid, content.data(), content.size(), GIT_OBJECT_BLOB), "hash a file");
  return FromOid(&oid);
}

Entry Entry::InGit() const {
  if (S_ISREG(mode)) return {(mode & S_IXUSR) != 0 ? 0100755U : 0100644U, id};
  return {mode & S_IFMT, id};
}

Entry EntryAt(const Entries& entries, std::string_view path) {
  const auto found = entries.find(path);
  return found == entries.end() ? Entry{} : found->second;
}

uint32_t ModeOf(const struct stat& status) {
  if (S_ISLNK(status.st_mode)) return S_IFLNK;
  return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ? status.st_mode & (S_IFMT | 0777) : 0;
}

int CheckGit(int result, std::string_view operation) {
  if (result >= 0) return result;
  const git_error* error = git_error_last();
  throw UserError("cannot " + std::string(operation) + ": " +
                  (error != nullptr ? error->message : "git error " + std::to_string(result)));
}

GitRepository OpenUsersRepository(const std::string& work_tree) {
  InitializeGit();
  GitRepository repository;
  if (access(JoinPath(work_tree, ".git").c_str(), F_OK) == 0) {
    git_repository_open_ext(repository.out(), work_tree.c_str(), GIT_REPOSITORY_OPEN_NO_SEARCH,
                            nullptr);
  }
  return repository;
}

std::string ObjectsDirectory(git_repository* repository) {
  return std::string(git_repository_commondir(repository)) + "objects";
}

Id TipOf(git_repository* repository, const std::string& ref) {
  git_oid oid;
  const int result = git_reference_name_to_id(&oid, repository, ref.c_str());
  if (result == GIT_ENOTFOUND) return "";
  CheckGit(result, "read " + ref);
  return FromOid(&oid);
}

std::map<std::string, Id> RefsOf(git_repository* repository) {
  std::map<std::string, Id> refs;
  GitHandle<git_reference_iterator, git_reference_iterator_free> all;
  CheckGit(git_reference_iterator_new(all.out(), repository), "list the project's refs");
  for (;;) {
    GitReference ref;
    const int result = git_reference_next(ref.out(), all);
    if (result == GIT_ITEROVER) return refs;
    CheckGit(result, "list the project's refs");
    const git_oid* target = git_reference_target(ref);
    refs[git_reference_name(ref)] = target != nullptr ? FromOid(target) : "";
  }
}

std::string HeadRefOf(git_repository* repository) {
  GitReference head;
  CheckGit(git_reference_lookup(head.out(), repository, "HEAD"), "read the project's HEAD");
  const char* target = git_reference_symbolic_target(head);
  return target != nullptr ? target : "HEAD";
}

std::vector<Id> LogOf(git_repository* repository, const std::string& ref) {
  std::vector<Id> ids;
  if (git_reference_has_log(repository, ref.c_str()) != 1) return ids;  // Reading would make it.
  GitReflog log;
  CheckGit(git_reflog_read(log.out(), repository, ref.c_str()), "read the log of " + ref);
  for (size_t i = 0; i < git_reflog_entrycount(log); ++i) {
    ids.push_back(FromOid(git_reflog_entry_id_new(git_reflog_entry_byindex(log, i))));
  }
  return ids;
}

GitSignature SignatureFor(git_repository* repository) {
  GitSignature signature;
  if (git_signature_default(signature.out(), repository) != 0) {
    CheckGit(git_signature_now(signature.out(), "agentjail", "agentjail@localhost"), "sign");
  }
  return signature;
}

Entry StagedAt(git_index* index, const std::string& path) {
  const git_index_entry* item = git_index_get_bypath(index, path.c_str(), 0);
  return item == nullptr ? Entry{} : Entry{item->mode, FromOid(&item->id)};
}

void ForgetWorkTree(const std::string& config_file) {
  struct stat status {};
  if (lstat(config_file.c_str(), &status) == -1 || !S_ISREG(status.st_mode)) return;
  InitializeGit();
  GitConfig config;
  CheckGit(git_config_open_ondisk(config.out(), config_file.c_str()), "read " + config_file);
  for (const char* key : {"core.worktree", "core.bare"}) {
    const int result = git_config_delete_entry(config, key);
    if (result != GIT_ENOTFOUND) CheckGit(result, "edit " + config_file);
  }
}

}  // namespace agentjail::sessions
