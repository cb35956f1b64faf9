#include "daemon/sessions/lfs.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <cstdio>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/sessions/clone_file.h"

namespace agentjail::sessions {
namespace {

bool IsLfsObjectName(std::string_view name) {
  return name.size() == 64 && name.find_first_not_of("0123456789abcdef") == name.npos;
}

std::string LfsObjectPath(const std::string& store, const std::string& object) {
  return store + "/objects/" + object.substr(0, 2) + "/" + object.substr(2, 2) + "/" + object;
}

// In pieces, since it may be larger than memory.
std::string Sha256OfFile(int file, const std::string& name) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = state && EVP_DigestInit_ex(state.get(), EVP_sha256(), nullptr) == 1;
  std::string block(1 << 18, '\0');
  while (const ssize_t count = Check(read(file, block.data(), block.size()), "read", name)) {
    works = works && EVP_DigestUpdate(state.get(), block.data(), count) == 1;
  }
  std::string digest(32, '\0');
  auto* out = reinterpret_cast<unsigned char*>(digest.data());
  if (works && EVP_DigestFinal_ex(state.get(), out, nullptr) == 1) return ToHex(digest);
  throw UserError("OpenSSL cannot compute SHA-256; check its configuration");
}

}  // namespace

std::string LfsObjectNamedBy(std::string_view text) {
  constexpr std::string_view kKey = "\noid sha256:";
  if (text.size() > 1024 || !text.starts_with("version https://git-lfs.")) return "";
  const size_t key = text.find(kKey);
  const std::string_view name = key == text.npos ? "" : text.substr(key + kKey.size(), 64);
  return IsLfsObjectName(name) ? std::string(name) : "";
}

LfsStores::LfsStores(Workspace& workspace, const Repository& repository) : work_(workspace.work) {
  GitConfig config;
  const char* named = nullptr;
  const bool is_moved = git_repository_config_snapshot(config.out(), repository.users) == 0 &&
                        git_config_get_string(&named, config, "lfs.storage") == 0 && *named != 0;
  const std::string store = is_moved ? named : "lfs";
  users_ = JoinPath(git_repository_commondir(repository.users), store);
  sessions_ = Beneath(repository.first.git_directory(), store.starts_with('/') ? "lfs" : store);
}

UniqueFd LfsStores::OpenSessions(const std::string& object) {
  UniqueFd file(openat(work_.Directory(DirectoryOf(LfsObjectPath(sessions_, object))),
                       object.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (file && (fstat(file.get(), &status) == -1 || !S_ISREG(status.st_mode))) file.reset();
  return file;
}

LfsStores::News LfsStores::FindNew() {
  News news;
  work_.Walk(sessions_ + "/objects", [&](const std::string& path, const struct stat&) {
    const std::string object = NameOf(path);
    if (!IsLfsObjectName(object) || path != LfsObjectPath(sessions_, object)) return true;
    if (access(LfsObjectPath(users_, object).c_str(), F_OK) == 0) return false;
    const UniqueFd file = OpenSessions(object);
    (file && Sha256OfFile(file.get(), path) == object ? news.whole : news.damaged)
        .push_back(object);
    return false;
  });
  return news;
}

void LfsStores::CopyToProject(const std::string& object) {
  constexpr char kDraft[] = "agentjail-apply";
  const std::string target = LfsObjectPath(users_, object);
  const std::string drafts = users_ + "/tmp";
  const std::string draft = JoinPath(drafts, kDraft);
  for (const std::string& directory : {drafts, DirectoryOf(target)}) MakeDirectories(directory);
  unlink(draft.c_str());
  const std::shared_ptr<void> until_done(nullptr, [&](void*) { unlink(draft.c_str()); });
  const UniqueFd file = OpenSessions(object);
  struct stat status {};
  Check(fstat(file.get(), &status), "read the session's LFS object", object);
  const UniqueFd copy = CloneFile(file.get(), status, Open(drafts, O_RDONLY).get(), kDraft);
  Check(fchmod(copy.get(), 0644), "chmod", draft);
  Check(fsync(copy.get()), "write", draft);
  // An active session could change its file, but not this copy.
  if (Sha256OfFile(Open(draft, O_RDONLY).get(), draft) != object) {
    throw UserError("the LFS object " + object + " changed while it was copied; apply again");
  }
  Check(rename(draft.c_str(), target.c_str()), "make", target);
}

std::optional<std::string> LfsStores::Read(const std::string& object) {
  std::string bytes = work_.Text(LfsObjectPath(sessions_, object), kMaxFileBytes);
  if (ToHex(Sha256Digest(bytes)) == object) return bytes;
  bytes = ReadFile(LfsObjectPath(users_, object), kMaxFileBytes).value_or("");
  if (ToHex(Sha256Digest(bytes)) == object) return bytes;
  return std::nullopt;
}

}  // namespace agentjail::sessions
