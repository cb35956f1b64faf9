#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/unique_fd.h"

namespace google::protobuf {
class MessageLite;
}

namespace agentjail {

// No daemon answered in time.
class DaemonUnreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct DaemonConnection {
  UniqueFd socket;
  std::string token;                    // Empty on an agent socket.
  std::function<UniqueFd()> reconnect;  // May be empty, or return no descriptor.
};

// A gRPC client for one unary call. It starts no thread and links statically, unlike grpc++,
// whose start-up alone would take longer than a whole hook call may.
//
// `method` is such as "/agentjail.v1.Agent/Evaluate". Throws DaemonUnreachable, or UserError with
// the daemon's message. `meanwhile` runs once, while the daemon works. A hook's call or a launch
// that the daemon's death cuts off is made again.
void CallDaemon(const DaemonConnection& connection, std::string_view method,
                const google::protobuf::MessageLite& request, google::protobuf::MessageLite& reply,
                std::chrono::milliseconds timeout, const std::function<void()>& meanwhile = {});

}  // namespace agentjail
