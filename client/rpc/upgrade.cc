#include "client/rpc/upgrade.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <vector>

#include "base/daemon_identity.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "client/rpc/connect.h"
#include "proto/control.pb.h"

namespace agentjail {
namespace {

constexpr std::chrono::seconds kRestartPatience(30);

struct Upgrade {
  DaemonIdentity next;
  std::string why;
};

std::vector<unsigned> NumbersIn(std::string_view version) {
  std::vector<unsigned> numbers;
  for (const std::string_view part : Split(version, '.')) {
    std::from_chars(part.data(), part.data() + part.size(), numbers.emplace_back());
  }
  return numbers;
}

std::optional<Upgrade> FindUpgrade(const std::string& state) {
  std::optional<DaemonIdentity> running;
  try {
    const auto text = ReadFile(JoinPath(state, kRunningDaemonFile), kMaxDaemonIdentityBytes);
    running = DaemonIdentity::Parse(text.value_or(""));
  } catch (const std::exception&) {
    return std::nullopt;  // Connecting has the better message for an unusable state directory.
  }
  if (!running) return std::nullopt;
  const bool older = NumbersIn(running->version) < NumbersIn(Version());
  DaemonIdentity next{.program = older ? JoinPath(ProgramDirectory(), "agentjail-daemon")
                                       : running->program};
  struct stat status {};
  if (stat(next.program.c_str(), &status) == -1) return std::nullopt;
  next.stamp = DaemonIdentity::StampOf(status);
  if (older) {
    return Upgrade{next, "the daemon is version " + running->version + ", older than this " +
                             std::string(Version())};
  }
  if (next.stamp == running->stamp) return std::nullopt;
  return Upgrade{next, "the daemon's program was replaced"};
}

// Nothing if no daemon answers.
std::optional<int64_t> AskStartTime(const char* method,
                                    const google::protobuf::MessageLite& request) {
  const DaemonConnection connection = ConnectToRunningControl();
  if (!connection.socket) throw UserError("it has stopped");
  v1::StatusReply status;
  try {
    CallDaemon(connection, method, request, status, kRestartPatience);
  } catch (const DaemonUnreachable&) {
    return std::nullopt;
  }
  return status.started();
}

void RestartAndWait() {
  v1::ShutdownRequest restart;
  restart.set_restart(true);
  const auto old = AskStartTime("/agentjail.v1.Control/Shutdown", restart);
  const auto deadline = std::chrono::steady_clock::now() + kRestartPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    const auto now = AskStartTime("/agentjail.v1.Control/Status", v1::Context());
    if (now && now != old) return;
    usleep(5000);
  }
}

}  // namespace

void HandOverIfOutdated(const std::string& state) {
  if (!FindUpgrade(state) || !ConnectToRunningControl().socket) return;
  const auto say = [](const std::string& message) { PrintDiagnostic("agentjail", message); };
  try {
    const UniqueFd lock = Open(JoinPath(state, kStartLockFile), O_RDWR | O_CREAT, 0600);
    Check(flock(lock.get(), LOCK_EX), "lock", kStartLockFile);
    const std::optional<Upgrade> upgrade = FindUpgrade(state);
    if (!upgrade) return;
    // The note stays after a failure, so that no other client tries the same file again.
    const std::string note = JoinPath(state, kNextDaemonFile);
    if (ReadFile(note, kMaxDaemonIdentityBytes) != upgrade->next.Text()) {
      say(upgrade->why + "; handing over to " + upgrade->next.program +
          ". Running sandboxes carry on");
      WriteFileAtomically(note, upgrade->next.Text());
      RestartAndWait();
    }
    if (FindUpgrade(state)) {
      return say(upgrade->next.program +
                 " did not take over, so the old daemon still serves; see " +
                 JoinPath(state, kLogFile) + ", and install agentjail again");
    }
    unlink(note.c_str());
  } catch (const std::exception& error) {
    say(std::string("the old daemon could not hand over: ") + error.what());
  }
}

}  // namespace agentjail
