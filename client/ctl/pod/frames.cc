#include "client/ctl/pod/frames.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"

namespace agentjail::pod {

std::string EncodeFrame(const v1::PodFrame& frame) {
  const uint32_t length = htonl(frame.ByteSizeLong());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) +
         frame.SerializeAsString();
}

std::optional<v1::PodFrame> FrameReader::Next() {
  uint32_t length = 0;
  if (buffer_.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, buffer_.data(), sizeof length);
  length = ntohl(length);
  if (length <= kMaxFrameBytes && buffer_.size() < sizeof length + length) return std::nullopt;
  v1::PodFrame frame;
  if (length > kMaxFrameBytes ||
      !frame.ParseFromArray(buffer_.data() + sizeof length, static_cast<int>(length))) {
    throw UserError("the connection to the pod is garbled; is the image one of scripts/image's?");
  }
  buffer_.erase(0, sizeof length + length);
  return frame;
}

std::optional<std::string> ReadSome(int fd) {
  char block[1 << 16];
  const ssize_t count = read(fd, block, sizeof block);
  if (count > 0) return std::string(block, count);
  if (count == -1 && (errno == EAGAIN || errno == EINTR)) return "";
  return std::nullopt;
}

bool WriteSome(int fd, std::string& unsent) {
  if (unsent.empty()) return true;
  const ssize_t count = write(fd, unsent.data(), unsent.size());
  if (count > 0) unsent.erase(0, count);
  return count >= 0 || errno == EAGAIN || errno == EINTR;
}

void SetNonBlocking(int fd) {
  Check(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "configure a descriptor");
}

}  // namespace agentjail::pod
