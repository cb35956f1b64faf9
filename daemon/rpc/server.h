#pragma once

#include <memory>
#include <string>

#include "base/unique_fd.h"
#include "daemon/daemon.h"
#include "daemon/host/event_loop.h"

namespace agentjail {

// Serves the control socket with grpc++, and the agent sockets with AgentSockets. grpc++ shows no
// peer credentials, so connections are accepted here and handed to it.
class RpcServer {
 public:
  explicit RpcServer(std::string token);
  ~RpcServer();

  void Start(Daemon& daemon);

  // Each serves `listener` for as long as the result is kept.
  [[nodiscard]] EventLoop::Watch ServeControl(UniqueFd listener);
  [[nodiscard]] EventLoop::Watch ServeAgent(UniqueFd listener, std::string sandbox);

  // Accepts no more, and gives the control calls under way a moment to finish.
  void Stop();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace agentjail
