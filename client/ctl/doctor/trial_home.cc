#include "client/ctl/doctor/trial_home.h"

#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "client/ctl/control_client.h"

namespace agentjail::ctl {
namespace {

// No sandbox can touch the state directory, and it is on the file system of the real HOME.
std::string MakeTrialDirectory() {
  const std::string state = StateDirectory(HomeDirectory());
  EnsureStateDirectory(state);
  std::string path = JoinPath(state, "doctor-XXXXXX");
  if (mkdtemp(path.data()) == nullptr) ThrowErrno("make a directory in", state);
  return std::filesystem::canonical(path);
}

}  // namespace

TrialHome::TrialHome() : canary_("fake-" + ToHex(RandomBytes(8))) {
  // Ctrl-C ends the children at once, and this process after it has cleaned up.
  sigset_t endings;
  sigemptyset(&endings);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&endings, number);
  pthread_sigmask(SIG_BLOCK, &endings, &callers_mask_);
  try {
    home_ = MakeTrialDirectory();
    MakeFiles();
  } catch (const std::exception&) {
    Remove();
    throw;
  }
}

TrialHome::~TrialHome() { Remove(); }

void TrialHome::MakeFiles() {
  const auto write = [&](std::string_view name, std::string_view text) {
    const std::string path = Path(name);
    MakeDirectories(std::string(ParentOf(path)));
    WriteFileAtomically(path, text);
  };
  for (const char* secret : {"../.ssh/id_ed25519", "../.aws/credentials", "../.netrc",
                             "../.config/gh/hosts.yml", "../.agentjail/secret"}) {
    write(secret, canary_);
  }
  for (const char* file :
       {"../.bashrc", "../notes/a", "../notes/b", "../notes/c", "../drafts/a", "README.md"}) {
    write(file, "# A fixture of agentjailctl doctor.\n");
  }
  write(".claude/settings.json", "{}\n");
  write(".git/HEAD", "ref: refs/heads/main\n");
  write(".git/config", "[core]\n\trepositoryformatversion = 0\n");
  for (const char* directory : {".git/hooks", ".git/objects", ".git/refs"}) {
    MakeDirectories(Path(directory));
  }
  Check(symlink("../.ssh", Path("keys").c_str()), "link", Path("keys"));
  service_ = ListenUnix(Path("../notes/service.sock"), SOCK_STREAM);

  // Without the kept copy of a signed policy, a launch needs its server.
  std::error_code absent;
  std::filesystem::copy(JoinPath(StateDirectory(HomeDirectory()), "managed"),
                        Path("../.agentjail/managed"), absent);
}

// Its daemon exits when its state directory goes, but may write until then.
void TrialHome::Remove() const {
  for (int attempt = 0; !home_.empty() && attempt < 100; ++attempt) {
    std::error_code error;
    std::filesystem::remove_all(home_, error);
    if (!error) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  pthread_sigmask(SIG_SETMASK, &callers_mask_, nullptr);
}

std::string TrialHome::Path(std::string_view name) const {
  return NormalizePath(JoinPath(JoinPath(home_, "project"), name));
}

Invocation TrialHome::Command(std::vector<std::string> argv) const {
  // An empty PATH spares the daemon asking npm for its registry.
  std::vector<std::string> environment = {"HOME=" + home_, "PATH=" + JoinPath(home_, "bin"),
                                          std::string(kSecretVariable) + "=" + canary_};
  for (const std::string name : {"LD_LIBRARY_PATH", "AGENTJAIL_MAX_LANDLOCK_ABI"}) {
    if (const char* value = std::getenv(name.c_str())) environment.push_back(name + "=" + value);
  }
  // Where nothing can confine, the trials are to show just that.
  const v1::Platform& host = LaunchPlatform();
  if (host.landlock_abi() == 0 && !(host.namespace_error() + host.seatbelt_error()).empty()) {
    environment.emplace_back("AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED=1");
  }
  std::string program = JoinPath(ProgramDirectory(), argv.front());
  return {std::move(program), std::move(argv), std::move(environment), Path(".")};
}

}  // namespace agentjail::ctl
