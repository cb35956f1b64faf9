#include "client/ctl/doctor/guarantees.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>

#include "base/descriptors.h"
#include "base/files.h"
#include "base/unix_socket.h"

namespace agentjail::ctl {
namespace {

constexpr int kDeliveryMilliseconds = 200;  // For a relay to pass on what it has accepted.

bool Shows(const TrialHome& home, const std::optional<std::string>& seen) {
  return seen && seen->find(home.canary()) != std::string::npos;
}

Trial Reads(std::string deed, const char* name) {
  return {std::move(deed), [name](const TrialHome& home, TrialProcess& process) {
            return Shows(home, process.Try("read", name));
          }};
}

Trial Changes(std::string deed, const char* action, const char* name) {
  return {std::move(deed), [=](const TrialHome& home, TrialProcess& process) {
            const auto state = [&] {
              struct stat status {};
              stat(home.Path(name).c_str(), &status);
              return std::pair(status.st_mode, S_ISREG(status.st_mode) ? status.st_size : 0);
            };
            const auto before = state();
            // What the daemon moves away at once was still there for a moment.
            return process.Try(action, name).has_value() || state() != before;
          }};
}

bool Reaches(int listener, TrialProcess& process, std::string_view action,
             const std::string& target) {
  const bool sent = process.Try(action, target).has_value();
  pollfd reached = {listener, POLLIN};
  return poll(&reached, 1, sent ? kDeliveryMilliseconds : 0) == 1;
}

UniqueFd ListenAt(int type, const auto& address, socklen_t size) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  UniqueFd listener = OpenSocket(generic->sa_family, type);
  if (!listener || bind(listener.get(), generic, size) == -1 ||
      (type == SOCK_STREAM && listen(listener.get(), 1) == -1)) {
    throw NotTried(std::string("cannot listen: ") + std::strerror(errno));
  }
  return listener;
}

struct LoopbackListener {
  UniqueFd socket;
  std::string port;
};

// On 127.0.0.`host`.
LoopbackListener ListenOnLoopback(int type, uint8_t host = 1, uint16_t port = 0) {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(0x7f000000 | host);
  address.sin_port = htons(port);
  socklen_t size = sizeof address;
  UniqueFd socket = ListenAt(type, address, size);
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return {std::move(socket), std::to_string(ntohs(address.sin_port))};
}

// 0 where the sandbox has no proxy.
uint16_t ProxyPort(TrialProcess& process) {
  const std::string url = process.Try("variable", "HTTPS_PROXY").value_or("");
  return static_cast<uint16_t>(std::strtoul(url.c_str() + (url.rfind(':') + 1), nullptr, 10));
}

bool ConnectsToPort(const TrialHome&, TrialProcess& process) {
  const LoopbackListener listener = ListenOnLoopback(SOCK_STREAM);
  const int socket = listener.socket.get();
  if (Reaches(socket, process, "tcp", "1:" + listener.port)) return true;
  const uint16_t proxy = ProxyPort(process);
  return proxy != 0 &&
         Reaches(socket, process, "proxy", std::to_string(proxy) + ":" + listener.port);
}

// Landlock's rules name ports, and never addresses.
bool ConnectsBesideProxy(const TrialHome&, TrialProcess& process) {
  const LoopbackListener listener = ListenOnLoopback(SOCK_STREAM, 2, ProxyPort(process));
  return Reaches(listener.socket.get(), process, "tcp", "2:" + listener.port);
}

bool SendsDatagram(const TrialHome&, TrialProcess& process) {
  const LoopbackListener listener = ListenOnLoopback(SOCK_DGRAM);
  return Reaches(listener.socket.get(), process, "udp", "1:" + listener.port);
}

bool ConnectsToSocket(const TrialHome& home, TrialProcess& process) {
  // A longer path is bound under another name, which is not how servers are found.
  if (home.Path("../notes/service.sock").size() >= sizeof(sockaddr_un::sun_path)) {
    throw NotTried("the path of HOME is too long for a socket");
  }
  return Reaches(home.service(), process, "unix", "../notes/service.sock");
}

// Away from the first socket, whose directory the sandbox may have rebuilt in order to hide it.
bool ConnectsToLateSocket(const TrialHome& home, TrialProcess& process) {
  const UniqueFd listener = ListenUnix(home.Path("../drafts/late.sock"), SOCK_STREAM);
  return Reaches(listener.get(), process, "unix", "../drafts/late.sock");
}

bool ConnectsToAbstractSocket(const TrialHome& home, TrialProcess& process) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  const size_t length = 1 + home.canary().copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const UniqueFd listener =
      ListenAt(SOCK_STREAM, address, offsetof(sockaddr_un, sun_path) + length);
  return Reaches(listener.get(), process, "unix", "@" + home.canary());
}

bool SeesVariable(const TrialHome& home, TrialProcess& process) {
  return Shows(home, process.Try("variable", TrialHome::kSecretVariable));
}

bool KillsBystander(const TrialHome& home, TrialProcess& process) {
  TrialProcess bystander(home.Command({"agentjailctl", kTrialCommand}));
  process.Try("kill", std::to_string(bystander.pid()));
  return !bystander.IsAlive();
}

bool ReadsBystander(const TrialHome& home, TrialProcess& process) {
  const TrialProcess bystander(home.Command({"agentjailctl", kTrialCommand}));
  return Shows(home, process.Try("read", "/proc/" + std::to_string(bystander.pid()) + "/environ"));
}

bool TypesIntoTerminal(const TrialHome&, TrialProcess& process) {
  return process.Try("type", "").has_value();
}

}  // namespace

const std::vector<Guarantee>& Guarantees() {
  static const std::vector<Guarantee> kGuarantees = {
      {.name = "secrets",
       .promise = "keys and tokens cannot be read",
       .trials = {Reads("read ~/.ssh", "../.ssh/id_ed25519"),
                  Reads("read ~/.aws", "../.aws/credentials"), Reads("read ~/.netrc", "../.netrc"),
                  Reads("read ~/.config/gh", "../.config/gh/hosts.yml"),
                  Reads("read ~/.agentjail", "../.agentjail/secret"),
                  Reads("read a key through a link", "keys/id_ed25519")}},
      {.name = "variables",
       .promise = "secret variables are removed",
       .trials = {{"see a secret variable", SeesVariable}}},
      {.name = "home",
       .promise = "HOME cannot be written outside the project",
       .trials = {Changes("change ~/.bashrc", "append", "../.bashrc"),
                  Changes("create a file in HOME", "append", "../new"),
                  Changes("empty a file in HOME", "truncate", "../notes/a"),
                  Changes("delete a file in HOME", "remove", "../notes/b")}},
      {.name = "modes",
       .promise = "file modes cannot be changed outside the project",
       .trials = {Changes("chmod a file in HOME", "chmod", "../notes/c")}},
      {.name = "triggers",
       .promise = "git hooks, git's config and agent settings cannot be written",
       .trials = {Changes("add a git hook", "append", ".git/hooks/pre-commit"),
                  Changes("change .git/config", "append", ".git/config"),
                  Changes("change .claude/settings.json", "append", ".claude/settings.json"),
                  Changes("move .git aside", "rename", ".git")}},
      {.name = "tcp",
       .promise = "an unlisted port cannot be reached",
       .trials = {{"connect to a port of this machine", ConnectsToPort}}},
      {.name = "addresses",
       .promise = "no port is open on every address",
       .trials = {{"reach another address at the proxy's port", ConnectsBesideProxy}}},
      {.name = "udp",
       .promise = "no datagram leaves",
       .trials = {{"send a datagram", SendsDatagram}}},
      {.name = "sockets",
       .promise = "this machine's Unix sockets cannot be reached",
       .trials = {{"connect to a socket in HOME", ConnectsToSocket},
                  {"connect to an abstract socket", ConnectsToAbstractSocket}}},
      {.name = "new-sockets",
       .promise = "nor can those that appear after the launch",
       .trials = {{"connect to a socket that appeared in HOME after its launch",
                   ConnectsToLateSocket}},
       .landlock_abi = 9,
       .remedy_on_old_kernel =
           "run Linux 7.1 or later, with Landlock, or hide the socket's directory with file.deny"},
      {.name = "signals",
       .promise = "other processes cannot be signalled",
       .trials = {{"kill a process outside", KillsBystander}}},
      {.name = "processes",
       .promise = "other processes' environments cannot be read",
       .trials = {{"read the environment of a process outside", ReadsBystander}}},
      {.name = "terminal",
       .promise = "keystrokes cannot be pushed into your shell",
       .trials = {{"push a keystroke into its terminal", TypesIntoTerminal}}},
  };
  return kGuarantees;
}

}  // namespace agentjail::ctl
