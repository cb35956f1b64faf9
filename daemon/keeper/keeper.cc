#include "daemon/keeper/keeper.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/daemon_identity.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "daemon/host/processes.h"
#include "daemon/keeper/activation.h"
#include "daemon/keeper/own_process.h"
#include "daemon/keeper/protocol.h"

namespace agentjail {
namespace {

using std::chrono::milliseconds;

// Each round tries every program that might serve.
constexpr int kMaxFailedRounds = 5;

// A process that is killed as it starts is not at fault, unless that is all that ever happens.
constexpr int kMaxKilledStarts = 500;

constexpr size_t kTokenBytes = 32;

std::atomic<pid_t> serving_process = 0;
std::atomic<bool> told_to_stop = false;

void PassOnStopSignals() {
  signal(SIGPIPE, SIG_IGN);
  signal(SIGHUP, SIG_IGN);
  for (const int number : {SIGTERM, SIGINT}) {
    signal(number, [](int) {
      told_to_stop = true;
      if (const pid_t server = serving_process; server > 0) kill(server, SIGTERM);
    });
  }
}

class Keeper {
 public:
  explicit Keeper(std::string state) : state_(std::move(state)) {}
  Keeper(const Keeper&) = delete;
  ~Keeper() { StopListening(); }

  int StartAfresh() {
    UniqueFd activated = TakeActivatedSocket(InState(kControlSocket));
    if (!TakeLock(activated.get())) return 0;
    if (!activated) RefuseToDisplaceManager(InState(kControlSocket));
    for (const char* name : {kRunningDaemonFile, kNextDaemonFile}) unlink(InState(name).c_str());
    // Before the handover socket, by which a client tells that the token is ours.
    if (!activated || !TokenIsOfThisSocket()) {
      WriteFileAtomically(InState(kControlToken), ToHex(RandomBytes(kTokenBytes)) + "\n");
    }
    handover_ = Listen(kHandoverSocket, SOCK_DGRAM);
    if (activated) {
      control_ = std::move(activated);
    } else {
      control_ = Listen(kControlSocket, SOCK_STREAM);
      kept_.try_emplace(OwnSocketName());
    }
    return Run();
  }

  int Adopt() {
    control_ = Inherit(kControlListenerFd);
    handover_ = Inherit(kHandoverSocketFd);
    lock_ = Inherit(kDaemonLockFd);
    ever_served_ = true;
    Follow(getppid(), Inherit(kKeeperLinkFd));
    return Run();
  }

 private:
  struct Life {
    bool served = false;
    int signal = 0;  // That ended it.
  };

  int Run() {
    size_t failures = 0;
    for (int killed_starts = 0; control_ && HoldsLock() && !told_to_stop;) {
      const std::vector<std::string> programs = Candidates();
      const auto began = std::chrono::steady_clock::now();
      const Life life = Start(programs[failures % programs.size()]);
      if (life.served) {
        failures = killed_starts = 0;
        // One that crashes as soon as it serves must not take a whole core.
        if (life.signal != 0 && life.signal != SIGKILL) {
          std::this_thread::sleep_until(began + milliseconds(300));
        }
      } else if (told_to_stop || (life.signal == SIGKILL && ++killed_starts < kMaxKilledStarts)) {
        continue;
      } else if (!ever_served_ || ++failures >= kMaxFailedRounds * programs.size()) {
        return 1;
      } else if (failures % programs.size() == 0) {
        std::this_thread::sleep_for(milliseconds(200) * (failures / programs.size()));
      }
    }
    return 0;
  }

  // By path first, so that a restart takes up a newly installed version. If that one cannot start,
  // the file that served last still can.
  std::vector<std::string> Candidates() const {
    std::vector<std::string> programs = {program_};
    try {
      const auto text = ReadFile(InState(kNextDaemonFile), kMaxDaemonIdentityBytes);
      const auto next = DaemonIdentity::Parse(text.value_or(""));
      if (next && next->program != program_) programs.insert(programs.begin(), next->program);
    } catch (const std::exception& error) {
      PrintDiagnostic("agentjail-daemon", error.what());
    }
    if (last_served_) programs.push_back(PathToRun(last_served_.get()));
    return programs;
  }

  std::string InState(std::string_view name) const { return JoinPath(state_, name); }

  // A predecessor that is on its way out has closed its socket, and soon lets go. Returns false if
  // another daemon served the `activated` socket, and this one is no longer wanted.
  bool TakeLock(int activated) {
    lock_ = Open(InState(kLockFile), O_RDWR | O_CREAT, 0600);
    for (int attempt = 0; flock(lock_.get(), LOCK_EX | LOCK_NB) == -1; ++attempt) {
      if (errno != EWOULDBLOCK) ThrowErrno("lock", InState(kLockFile));
      if (activated != -1 && LendSocket(state_, activated)) {
        AwaitRelease();
        return false;
      }
      if (attempt == 500) {
        throw UserError("a process holds " + InState(kLockFile) +
                        " but does not answer; end it (`fuser` names it), or delete that file");
      }
      if (activated == -1 && ConnectUnix(InState(kHandoverSocket), SOCK_DGRAM)) {
        throw UserError("a daemon already runs for " + state_ +
                        "; `agentjailctl daemon stop` ends it");
      }
      std::this_thread::sleep_for(milliseconds(10));
    }
    return true;
  }

  // While this process lives, the service manager leaves the socket to the daemon that borrowed it.
  void AwaitRelease() const {
    for (const int number : {SIGTERM, SIGINT}) signal(number, [](int) { _exit(0); });
    if (!told_to_stop) flock(lock_.get(), LOCK_EX);
  }

  // A manager's socket queues clients while no daemon runs, and they may have read the token of the
  // last one. It therefore lasts as long as the socket does.
  bool TokenIsOfThisSocket() const {
    struct stat socket {};
    struct stat token {};
    if (lstat(InState(kControlSocket).c_str(), &socket) == -1 ||
        lstat(InState(kControlToken).c_str(), &token) == -1 || token.st_mode != (S_IFREG | 0600) ||
        token.st_size != 2 * kTokenBytes + 1) {
      return false;
    }
    const auto modified = [](const struct stat& status) {
      return std::pair(ModificationTime(status).tv_sec, ModificationTime(status).tv_nsec);
    };
    const std::string text = ReadFile(InState(kControlToken), 1024).value_or("");
    return modified(token) >= modified(socket) &&
           text.find_first_not_of("0123456789abcdef") == 2 * kTokenBytes;
  }

  // Kept, with no descriptor, if this daemon bound the socket that is now at the path. So a keeper
  // that replaces this one knows it too.
  std::string OwnSocketName() const {
    struct stat status {};
    lstat(InState(kControlSocket).c_str(), &status);
    return "own-control-socket " + std::to_string(status.st_ino);
  }

  // False once the state directory is deleted: what is there now is a successor's.
  bool HoldsLock() const {
    const UniqueFd present(open(InState(kLockFile).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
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
      // A service manager's socket stays, so that the next client starts the service again.
      const bool own_socket = kept_.contains(OwnSocketName());
      for (const char* name :
           {kHandoverSocket, kLendingSocket, kRunningDaemonFile, kNextDaemonFile}) {
        unlink(InState(name).c_str());
      }
      if (own_socket || access(InState(kControlSocket).c_str(), F_OK) == -1) {
        for (const char* name : {kControlSocket, kControlToken}) unlink(InState(name).c_str());
      }
    }
    control_.reset();
    handover_.reset();
    kept_.clear();
  }

  Life Start(const std::string& program) {
    auto [link, their_end] = MakeSocketPair(kPacketSocket);
    pid_t server = 0;
    try {
      server =
          Spawn({program, kServeFlag}, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, control_.get(),
                                        handover_.get(), their_end.get(), lock_.get()});
      their_end.reset();
      SendKept(link.get(), kept_);
      SendParcel(link.get(), kEndPacket);
    } catch (const std::system_error& error) {
      if (server == 0) {
        PrintDiagnostic("agentjail-daemon", error.what());
        return {};
      }
      shutdown(link.get(),
               SHUT_WR);  // It has died, most likely. If not, it must not wait for more.
    }
    const bool installed = !last_served_ || program != PathToRun(last_served_.get());
    const Life life = Follow(server, std::move(link));
    if (life.served && installed) program_ = program;
    return life;
  }

  // Does as the serving process says, until it has ended.
  Life Follow(pid_t server, UniqueFd link) {
    serving_process = server;
    if (told_to_stop) kill(server, SIGTERM);
    Life life;
    while (std::optional<Parcel> parcel = ReceiveParcel(link.get())) {
      const std::string& packet = parcel->data;
      std::vector<UniqueFd>& descriptors = parcel->descriptors;
      if (packet.starts_with(kKeepPacket)) kept_[packet.substr(1)].swap(descriptors);
      if (packet.starts_with(kDropPacket)) kept_.erase(packet.substr(1));
      if (packet == kReadyPacket) {
        life.served = ever_served_ = true;
        if (!descriptors.empty()) dup2(descriptors[0].get(), STDERR_FILENO);
        if (descriptors.size() > 1) last_served_ = std::move(descriptors[1]);
      }
      if (packet == kStopPacket) {
        StopListening();
        break;
      }
    }
    link.reset();
    serving_process = 0;
    if (int status = 0; waitpid(server, &status, 0) > 0 && WIFSIGNALED(status)) {
      life.signal = WTERMSIG(status);
      PrintDiagnostic("agentjail-daemon",
                      "the serving process died of signal " + std::to_string(life.signal));
    }
    return life;
  }

  const std::string state_;
  std::string program_ = JoinPath(ProgramDirectory(), "agentjail-daemon");
  UniqueFd last_served_;
  UniqueFd lock_;
  UniqueFd control_;
  UniqueFd handover_;
  bool ever_served_ = false;
  KeptDescriptors kept_;
};

}  // namespace

int RunKeeper(const std::string& state_directory) {
  PassOnStopSignals();
  return Keeper(state_directory).StartAfresh();
}

int AdoptServer(const std::string& state_directory) {
  PassOnStopSignals();
  return Keeper(state_directory).Adopt();
}

}  // namespace agentjail
