#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/pod.pb.h"

namespace agentjail::pod {

inline constexpr size_t kMaxFrameBytes = size_t{8} << 20;

// A sender holds its source back while this much waits.
inline constexpr size_t kMaxUnsentBytes = size_t{1} << 20;

std::string EncodeFrame(const v1::PodFrame& frame);

class FrameReader {
 public:
  void Add(std::string_view bytes) { buffer_ += bytes; }

  // Nothing until a frame is whole. Throws UserError for what is no frame.
  std::optional<v1::PodFrame> Next();

 private:
  std::string buffer_;
};

// One read: nothing at the end or on an error, and "" if it should be tried again.
std::optional<std::string> ReadSome(int fd);

// One write, of the front of `unsent`. Returns false if the reader is gone.
bool WriteSome(int fd, std::string& unsent);

void SetNonBlocking(int fd);

}  // namespace agentjail::pod
