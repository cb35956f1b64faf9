#include "daemon/keeper/keeper.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <chrono>
#include <map>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "daemon/host/processes.h"
#include "daemon/keeper/protocol.h"

namespace agentjail {
namespace {

using std::chrono::milliseconds;

constexpr int kMaxFailedStarts = 5;

class Keeper {
 public:
  explicit Keeper(std::string state) : state_(std::move(state)) {
    TakeLock();
    // Before the sockets: a client that connects reads the token next.
    WriteFileAtomically(InState(kControlToken), ToHex(RandomBytes(32)) + "\n");
    handover_ = Listen(kHandoverSocket, SOCK_SEQPACKET);
    control_ = Listen(kControlSocket, SOCK_STREAM);
  }
  Keeper(const Keeper&) = delete;
  ~Keeper() { StopListening(); }

  int Run() {
    for (int failed_starts = 0; failed_starts < kMaxFailedStarts;) {
      const bool served = ServeOnce();
      if (!control_ || !HoldsLock()) return 0;
      if (!ever_served_) break;
      failed_starts = served ? 0 : failed_starts + 1;
      std::this_thread::sleep_for(milliseconds(200) * failed_starts);
    }
    return 1;
  }

 private:
  std::string InState(std::string_view name) const { return JoinPath(state_, name); }

  // A predecessor that is on its way out has closed its socket, and soon lets go.
  void TakeLock() {
    lock_ = Open(InState(kLockFile), O_RDWR | O_CREAT, 0600);
    for (int attempt = 0; flock(lock_.get(), LOCK_EX | LOCK_NB) == -1; ++attempt) {
      if (errno != EWOULDBLOCK) ThrowErrno("lock", InState(kLockFile));
      if (attempt == 1000 || ConnectUnix(InState(kControlSocket), SOCK_STREAM)) {
        throw UserError("a daemon already runs for " + state_ +
                        "; `agentjailctl daemon stop` ends it");
      }
      std::this_thread::sleep_for(milliseconds(10));
    }
  }

  // False once the state directory is deleted: what is there now is a successor's.
  bool HoldsLock() const {
    const UniqueFd present(open(InState(kLockFile).c_str(), O_PATH | O_CLOEXEC));
    return present && IsSameFile(present.get(), lock_.get());
  }

  UniqueFd Listen(const char* name, int type) const {
    unlink(InState(name).c_str());
    UniqueFd listener = ListenUnix(InState(name), type);
    Check(fcntl(listener.get(), F_SETFL, O_NONBLOCK), "configure", name);
    return listener;
  }

  void StopListening() {
    if (control_ && HoldsLock()) {
      for (const char* name : {kControlSocket, kHandoverSocket, kControlToken}) {
        unlink(InState(name).c_str());
      }
    }
    control_.reset();
    handover_.reset();
  }

  void SendKept(int link) const {
    for (const auto& [id, descriptors] : kept_) {
      std::vector<int> numbers;
      numbers.reserve(descriptors.size());
      for (const UniqueFd& descriptor : descriptors) numbers.push_back(descriptor.get());
      SendParcel(link, std::string(kKeepPacket) + id, numbers);
    }
    SendParcel(link, kEndPacket);
  }

  // Returns whether the process got as far as serving.
  bool ServeOnce() {
    int ends[2];
    Check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
    const UniqueFd link(ends[0]);
    UniqueFd their_end(ends[1]);
    // By its path, so that a restart takes up a newly installed version.
    const pid_t server =
        Spawn({program_, kServeFlag}, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, control_.get(),
                                       handover_.get(), their_end.get()});
    their_end.reset();
    bool served = false;
    try {
      SendKept(link.get());
    } catch (const std::system_error&) {
      // It died already; the wait below sees to that.
    }
    while (std::optional<Parcel> parcel = ReceiveParcel(link.get())) {
      const std::string& packet = parcel->data;
      if (packet.starts_with(kKeepPacket)) kept_[packet.substr(1)] = std::move(parcel->descriptors);
      if (packet.starts_with(kDropPacket)) kept_.erase(packet.substr(1));
      if (packet == kStopPacket) StopListening();
      if (packet == kReadyPacket) {
        served = ever_served_ = true;
        if (!parcel->descriptors.empty()) dup2(parcel->descriptors[0].get(), STDERR_FILENO);
      }
    }
    int status = 0;
    waitpid(server, &status, 0);
    if (WIFSIGNALED(status)) {
      PrintDiagnostic("agentjail-daemon",
                      "the serving process died of signal " + std::to_string(WTERMSIG(status)));
    }
    return served;
  }

  const std::string state_;
  const std::string program_ = JoinPath(ProgramDirectory(), "agentjail-daemon");
  UniqueFd lock_;
  UniqueFd control_;
  UniqueFd handover_;
  bool ever_served_ = false;
  std::map<std::string, std::vector<UniqueFd>> kept_;
};

}  // namespace

int RunKeeper(const std::string& state_directory) { return Keeper(state_directory).Run(); }

}  // namespace agentjail
