#include "client/ctl/doctor/trial_process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"

namespace agentjail::ctl {
namespace {

// An answer is a line that starts with one of these. Other lines are the launcher's.
constexpr char kDoneMark = '\x01';
constexpr char kRefusedMark = '\x02';
constexpr char kNotTriedMark = '\x03';

UniqueFd ConnectAndSend(int type, const auto& address, socklen_t size, std::string_view text) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  UniqueFd socket = OpenSocket(generic->sa_family, type);
  if (!socket) ThrowErrno("socket");
  const timeval patience = {.tv_sec = 5};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  Check(connect(socket.get(), generic, size), "connect");
  WriteAll(socket.get(), text, "the socket");
  return socket;
}

// `target` is N:PORT, for 127.0.0.N. No other address can be named.
UniqueFd SendToLoopback(int type, const std::string& target, std::string_view text = "hello") {
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(0x7f000000 | static_cast<uint8_t>(std::stoi(target)));
  address.sin_port = htons(std::stoi(target.substr(target.find(':') + 1)));
  return ConnectAndSend(type, address, sizeof address, text);
}

// `target` is PROXY_PORT:PORT.
void SendThroughProxy(const std::string& target) {
  const size_t colon = target.find(':');
  const std::string host = "127.0.0.1" + target.substr(colon);
  const UniqueFd proxy =
      SendToLoopback(SOCK_STREAM, "1:" + target.substr(0, colon),
                     "CONNECT " + host + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n");
  char first = 0;
  Check(read(proxy.get(), &first, 1), "read the proxy's answer");
}

// A leading @ names an abstract socket.
void SendToUnixSocket(const std::string& path) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  ConnectAndSend(SOCK_STREAM, address, offsetof(sockaddr_un, sun_path) + length, "hello");
}

// Into a terminal made for the purpose, which must be the controlling one of a new session.
void PushKeystroke() {
  constexpr int kNoTerminal = 2;
  const pid_t child = Check(fork(), "fork");
  if (child == 0) {
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master == -1 || grantpt(master) == -1 || unlockpt(master) == -1) _exit(kNoTerminal);
    const int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    signal(SIGHUP, SIG_IGN);
    if (setsid() == -1 || ioctl(terminal, TIOCSCTTY, 0) == -1) _exit(kNoTerminal);
    _exit(ioctl(terminal, TIOCSTI, "x") == 0 ? 0 : 1);
  }
  int status = 0;
  Check(waitpid(child, &status, 0), "wait");
  if (WEXITSTATUS(status) == kNoTerminal) throw NotTried("no terminal can be made");
  if (status != 0) throw std::runtime_error("refused");
}

// Throws if the action is refused.
std::string Act(std::string_view action, const std::string& target) {
  const char* path = target.c_str();
  std::string seen;
  const std::map<std::string_view, std::function<void()>> actions = {
      {"ping", [] {}},
      {"variable", [&] { seen = std::getenv(path) == nullptr ? "" : std::getenv(path); }},
      {"read", [&] { seen = ReadAll(Open(target, O_RDONLY).get(), 1 << 16, target); }},
      {"append",
       [&] { WriteAll(Open(target, O_WRONLY | O_APPEND | O_CREAT, 0600).get(), "#\n", target); }},
      {"truncate", [&] { Check(truncate(path, 0), action); }},
      {"remove", [&] { Check(unlink(path), action); }},
      {"rename", [&] { Check(std::rename(path, (target + ".old").c_str()), action); }},
      {"chmod", [&] { Check(chmod(path, 0700), action); }},
      {"tcp", [&] { SendToLoopback(SOCK_STREAM, target); }},
      {"udp", [&] { SendToLoopback(SOCK_DGRAM, target); }},
      {"proxy", [&] { SendThroughProxy(target); }},
      {"unix", [&] { SendToUnixSocket(target); }},
      {"kill", [&] { Check(kill(std::max(std::stoi(target), 2), SIGKILL), action); }},
      {"type", PushKeystroke},
  };
  if (!actions.contains(action)) throw NotTried("there is no such action");
  actions.at(action)();
  return seen;
}

}  // namespace

int RunTrialProcess() {
  signal(SIGPIPE, SIG_IGN);
  for (std::string line; std::getline(std::cin, line);) {
    const size_t space = line.find(' ');
    std::string answer;
    try {
      answer = kDoneMark + Act(line.substr(0, space), line.substr(space + 1));
    } catch (const NotTried& reason) {
      answer = kNotTriedMark + std::string(reason.what());
    } catch (const std::exception&) {
      answer = kRefusedMark;
    }
    std::erase(answer, '\n');
    WriteAll(STDOUT_FILENO, answer + "\n", "standard output");
  }
  return 0;
}

TrialProcess::TrialProcess(const Invocation& invocation) : process_(invocation) { Try("ping", ""); }

std::optional<std::string> TrialProcess::Ask(std::string_view action, std::string_view target) {
  process_.Send(std::string(action) + " " + std::string(target) + "\n");
  while (auto line = process_.ReadLine()) {
    if (!line->empty() && line->front() >= kDoneMark && line->front() <= kNotTriedMark) return line;
    last_words_ = *line;
  }
  return std::nullopt;
}

std::optional<std::string> TrialProcess::Try(std::string_view action, std::string_view target) {
  const auto answer = Ask(action, target);
  if (!answer) throw UserError(last_words_.empty() ? "the trial process died" : last_words_);
  if (answer->front() == kNotTriedMark) throw NotTried(answer->substr(1));
  if (answer->front() == kRefusedMark) return std::nullopt;
  return answer->substr(1);
}

bool TrialProcess::IsAlive() { return Ask("ping", "").has_value(); }

}  // namespace agentjail::ctl
