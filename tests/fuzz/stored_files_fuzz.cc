// Files that the daemon reads back, after damage of any kind: each opens or is refused with a
// UserError.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "daemon/agents/state_record.h"
#include "daemon/audit/audit_spool.h"
#include "daemon/config/preferences.h"
#include "daemon/config/signed_policy.h"
#include "daemon/config/trust.h"
#include "daemon/http/tls/roots.h"
#include "daemon/sessions/git_files.h"
#include "daemon/sessions/record.h"

namespace agentjail {
namespace {

void ReadTrust(std::string_view bytes) { ParseTrustRecords(bytes, "trust.json"); }
void ReadPreferences(std::string_view bytes) { ParsePreferences(bytes, "agentjail.plist"); }

void ReadSignedCopy(std::string_view bytes) {
  const SignedPolicy policy = DecodeCopy(bytes);
  if (DecodeCopy(EncodeCopy(policy)).signature != policy.signature) std::abort();
}

void ReadCertificates(std::string_view bytes) {
  for (const std::string& certificate : SplitCertificates(bytes)) {
    if (SplitCertificates(ToPem(certificate)) != std::vector{certificate}) std::abort();
  }
}

void ReadSpool(std::string_view bytes) {
  UniqueFd file(memfd_create("spool", MFD_CLOEXEC));
  WriteAll(file.get(), bytes, "spool");
  AuditSpool(std::move(file)).Recover();
}

class SessionFiles {
 public:
  SessionFiles() {
    if (mkdtemp(root_.data()) == nullptr) std::abort();
    MakeDirectories(root_ + "/git/refs/heads");
    MakeDirectories(root_ + "/work");
    // One file under every name, so that an input costs one write.
    file_ = Open(root_ + "/runs", O_WRONLY | O_CREAT, 0600);
    for (const char* name : {"/work/.git", "/git/HEAD", "/git/packed-refs", "/git/refs/heads/a",
                             "/agent-state.json"}) {
      Check(link((root_ + "/runs").c_str(), (root_ + name).c_str()), "link", name);
    }
  }
  ~SessionFiles() { RemoveTree(root_); }

  void Read(std::string_view bytes) {
    Check(pwrite(file_.get(), bytes.data(), bytes.size(), 0), "write", root_);
    Check(ftruncate(file_.get(), std::ssize(bytes)), "truncate", root_);
    if (sessions::ReadRuns(root_, true).total < 0) std::abort();
    agents::ReadStateRecord(root_);
    sessions::Tree tree(root_);
    if (FindGitDirectory(tree, "work").value_or("git") != "git") std::abort();
    const v1::StoredRepository repository = ReadRefs(tree, "work", "git");
    for (const auto& branch : repository.branches()) {
      if (branch.tip().size() != 20) std::abort();
    }
  }

 private:
  std::string root_ = std::filesystem::temp_directory_path() / "session-XXXXXX";
  UniqueFd file_;
};

void ReadSessionFiles(std::string_view bytes) {
  static SessionFiles files;
  files.Read(bytes);
}

}  // namespace
}  // namespace agentjail

// The first byte picks the format.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr void (*kReaders[])(std::string_view) = {
      agentjail::ReadTrust,        agentjail::ReadPreferences, agentjail::ReadSignedCopy,
      agentjail::ReadCertificates, agentjail::ReadSpool,       agentjail::ReadSessionFiles};
  if (size == 0) return 0;
  try {
    kReaders[data[0] % std::size(kReaders)]({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const agentjail::UserError&) {
    return 0;
  }
  return 0;
}
