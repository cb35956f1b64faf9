#pragma once

#include <sys/types.h>

#include <array>
#include <stdexcept>
#include <string>

#include "base/unique_fd.h"
#include "proto/pod.pb.h"

namespace agentjail::pod {

// Why the command did not start, with the status that a local launch would have.
struct Refusal : std::runtime_error {
  Refusal(int exit_status, const std::string& message)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

// The session's command, in its sandbox. Its descriptors do not block, and may be absent.
struct Command {
  static Command Start(const v1::PodOrders& orders);

  void Signal(int number) const;
  void Resize(const v1::PodWindow& window) const;

  pid_t pid = 0;
  bool in_terminal = false;
  UniqueFd input;
  std::array<UniqueFd, 2> outputs;  // Standard output and error.
};

}  // namespace agentjail::pod
