#include "client/launcher/handover.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <climits>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/handover_names.h"
#include "base/path.h"
#include "base/socket_calls.h"
#include "base/state.h"
#include "base/unix_socket.h"

namespace agentjail {
namespace {

constexpr int kAnswerPatienceMilliseconds = 60000;

UniqueFd ListenOnAddress(const v1::Listener& listener) {
  const std::string name = listener.address() + " port " + std::to_string(listener.port());
  const uint16_t port = htons(listener.port());
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = port};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = port};
  const bool is_v4 = inet_pton(AF_INET, listener.address().c_str(), &v4.sin_addr) == 1;
  if (!is_v4 && inet_pton(AF_INET6, listener.address().c_str(), &v6.sin6_addr) != 1) {
    throw UserError("cannot listen on " + name + ": it is not an address");
  }
  const bool stream = listener.kind() == v1::Listener::TCP;
  UniqueFd fd = OpenSocket(is_v4 ? AF_INET : AF_INET6, stream ? SOCK_STREAM : SOCK_DGRAM);
  const int on = 1;
  if (fd && stream) setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool bound =
      fd && (is_v4 ? bind(fd.get(), reinterpret_cast<sockaddr*>(&v4), sizeof v4)
                   : bind(fd.get(), reinterpret_cast<sockaddr*>(&v6), sizeof v6)) == 0;
  if (!bound && !is_v4 && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)) return {};  // No IPv6.
  if (!bound) ThrowErrno("listen on", name);
  if (stream) Check(listen(fd.get(), SOMAXCONN), "listen on", name);
  return fd;
}

}  // namespace

Handover::Handover(const v1::SandboxSpec& spec)
    : spec_(spec),
      socket_(ConnectUnix(JoinPath(StateDirectory(HomeDirectory()), kHandoverSocket), SOCK_DGRAM)) {
  if (!socket_) throw UserError("the daemon stopped during the launch; try again");
  message_.set_ticket(spec.ticket());
}

void Handover::Add(std::string name, UniqueFd descriptor) {
  if (!descriptor) return;
  message_.add_names(std::move(name));
  descriptors_.push_back(std::move(descriptor));
}

int Handover::Find(std::string_view name) const {
  for (int i = 0; i < message_.names_size(); ++i) {
    if (message_.names(i) == name) return descriptors_[i].get();
  }
  return -1;
}

void Handover::OpenListeners() {
  for (const v1::Listener& listener : spec_.listeners()) {
    Add(listener.name(), listener.kind() == v1::Listener::UNIX
                             ? ListenUnix(listener.address(), SOCK_STREAM)
                             : ListenOnAddress(listener));
  }
}

void Handover::Send() {
  if (!socket_) return;
  Pipe answer = MakePipe();  // Only now, so that no other process of the launcher's holds it.
  answer_ = std::move(answer.reader);
  Add(kAnswerPipe, std::move(answer.writer));
  std::vector<int> numbers;
  numbers.reserve(descriptors_.size());
  for (const UniqueFd& descriptor : descriptors_) numbers.push_back(descriptor.get());
  SendWithDescriptors(socket_.get(), message_.SerializeAsString(), numbers);
  descriptors_.clear();
  socket_.reset();
}

void Handover::AwaitGuards() const {
  pollfd watched{.fd = answer_.get(), .events = POLLIN};
  int ready = 0;
  while ((ready = poll(&watched, 1, kAnswerPatienceMilliseconds)) == -1) {
    if (errno != EINTR) ThrowErrno("wait for the daemon");
  }
  std::string answer(PIPE_BUF, '\0');
  answer.resize(ready == 0 ? 0
                           : Check(read(watched.fd, answer.data(), answer.size()),
                                   "read the daemon's answer"));
  if (answer == kGuarded) return;
  if (!answer.empty()) throw UserError(answer);
  throw UserError(
      std::string("the daemon stopped, hangs or is out of descriptors; see ~/.agentjail/") +
      kLogFile + ", and try again");
}

void Handover::SendFailure(std::string_view cause) {
  message_.clear_names();
  message_.set_failure(std::string(cause.substr(0, kMaxParcelBytes / 2)));
  const std::string bytes = message_.SerializeAsString();
  send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

}  // namespace agentjail
