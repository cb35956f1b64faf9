#pragma once

#include <memory>
#include <string>

#include "base/unique_fd.h"
#include "daemon/daemon.h"
#include "daemon/host/event_loop.h"

namespace agentjail {

// One gRPC server for the control socket and every agent socket. grpc++ shows no peer credentials,
// so connections are accepted here and handed to it.
class RpcServer {
 public:
  explicit RpcServer(std::string token);
  ~RpcServer();

  void Start(Daemon& daemon);

  // Serves `listener` for as long as the result is kept. `sandbox` is empty for the control socket.
  [[nodiscard]] EventLoop::Watch Accept(UniqueFd listener, std::string sandbox);

  // Accepts no more, and gives the calls under way a moment to finish.
  void Stop();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace agentjail
