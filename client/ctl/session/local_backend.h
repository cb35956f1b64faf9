#pragma once

#include <chrono>

#include "client/ctl/session/backend.h"
#include "client/rpc/connect.h"

namespace agentjail::ctl {

std::unique_ptr<SessionBackend> MakeLocalBackend(const Options& options);

// The time that it takes grows with the project.
template <typename Reply>
Reply CallSessions(const std::string& method, const google::protobuf::MessageLite& request) {
  Reply reply;
  CallDaemon(ConnectToControl(), "/agentjail.v1.Sessions/" + method, request, reply,
             std::chrono::hours(24));
  return reply;
}

}  // namespace agentjail::ctl
