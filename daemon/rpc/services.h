#pragma once

#include <grpcpp/server_context.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "daemon/daemon.h"

namespace grpc {
class Service;
}

namespace agentjail {

// The other end of a connection, as the daemon saw it when it accepted.
struct Caller {
  pid_t pid = 0;
};

// The boundary of every control call: checks who calls, runs the handler, and turns what it throws
// into a status that carries the message.
class Gate {
 public:
  using Handler = std::function<void(const Caller&)>;

  virtual ~Gate() = default;

  // Needs the control socket and its token.
  virtual grpc::Status FromOutside(grpc::ServerContext& context, const Handler& handler) = 0;
};

std::unique_ptr<grpc::Service> MakeControlService(Daemon& daemon, Gate& gate);

}  // namespace agentjail
