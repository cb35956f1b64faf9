#include "daemon/network/tcp_calls.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "daemon/network/sockets.h"

namespace agentjail::net {
namespace {

constexpr int kChunkBytes = 256 * 1024;

// SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST, whose headers clash with the C library's.
constexpr int kOriginalDestinationOption = 80;

// One pipe serves every connection, and is empty between calls. A pipe for each would take four
// more descriptors a connection, and would use up the user's allowance of pipe memory.
class SharedPipe {
 public:
  SharedPipe() {
    int ends[2];
    Check(pipe2(ends, O_CLOEXEC | O_NONBLOCK), "pipe");
    out_.reset(ends[0]);
    in_.reset(ends[1]);
    fcntl(in_.get(), F_SETPIPE_SZ, kChunkBytes);
  }

  ssize_t Move(int from, int to, std::string& backlog, int& write_error) {
    const ssize_t count = splice(from, nullptr, in_.get(), nullptr, kChunkBytes, SPLICE_F_NONBLOCK);
    for (ssize_t left = count; left > 0;) {
      const ssize_t sent = splice(out_.get(), nullptr, to, nullptr, left, SPLICE_F_NONBLOCK);
      if (sent <= 0) {
        if (sent == -1 && errno != EAGAIN) write_error = errno;
        backlog.resize(left);
        // Bytes left here would reach another connection, perhaps another sandbox's.
        if (read(out_.get(), backlog.data(), left) != left) std::abort();
        break;
      }
      left -= sent;
    }
    return count;
  }

 private:
  UniqueFd in_;
  UniqueFd out_;
};

}  // namespace

void SetKeepAliveIdle(int socket, int seconds) {
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
}

bool HasPeerFinished(int socket) { return IsReady(socket, POLLRDHUP); }
bool IsConnectionOver(int socket) { return IsReady(socket, 0); }

int UnsentBytes(int socket) {
  int count = 0;
  return ioctl(socket, SIOCOUTQ, &count) == 0 ? count : 0;
}

void ReadOriginalDestination(int socket, sockaddr* address, socklen_t size) {
  getsockopt(socket, address->sa_family == AF_INET ? SOL_IP : SOL_IPV6, kOriginalDestinationOption,
             address, &size);
}

ssize_t MoveBytes(int from, int to, std::string& backlog, int& write_error) {
  static thread_local SharedPipe pipe;
  return pipe.Move(from, to, backlog, write_error);
}

}  // namespace agentjail::net
