#include "daemon/outside/caller.h"

#include <poll.h>
#include <sys/socket.h>

#include "daemon/audit/audit_sink.h"
#include "daemon/host/processes.h"

namespace agentjail::outside {

std::optional<v1::OutsideRequest> Caller::ReadRequest() {
  // A caller that stalls within a message must not hold up the daemon's exit.
  const timeval patience{.tv_sec = 10};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(channel.fd(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  if (WaitFor(-1) == Wake::kStopping) return std::nullopt;
  const std::optional<std::string> message = channel.Receive();
  channel.TakeDescriptors();
  if (!message) return std::nullopt;
  v1::OutsideRequest request;
  if (!request.ParseFromString(*message)) throw UserError("the request is malformed");
  return request;
}

void Caller::RequireSandboxItself(int user_namespace) const {
  if (IsPeerInUserNamespace(channel.fd(), user_namespace)) return;
  Refuse("approval/nested", "process " + std::to_string(PeerProcess(channel.fd())),
         "nothing runs outside for permish or another nested sandbox; ask without it");
}

Caller::Wake Caller::WaitFor(int fd) const {
  if (channel.HasBuffered()) return Wake::kCaller;
  pollfd watched[] = {{.fd = stopping, .events = POLLIN},
                      {.fd = channel.fd(), .events = POLLIN},
                      {.fd = fd, .events = POLLIN}};
  while (poll(watched, std::size(watched), -1) == -1) {
    if (errno != EINTR) ThrowErrno("poll");
  }
  if (watched[0].revents != 0) return Wake::kStopping;
  return watched[1].revents != 0 ? Wake::kCaller : Wake::kReady;
}

void Caller::Refuse(const std::string& rule, const std::string& subject,
                    const std::string& reason) const {
  audit.Record({.session = spec()->id,
                .kind = "approval",
                .verdict = "deny",
                .rule = rule,
                .subject = subject,
                .reason = reason});
  throw UserError(reason);
}

void SendFailure(OutsideChannel& channel, int status, const std::string& message) {
  v1::OutsideEvent event;
  event.mutable_failure()->set_status(status);
  event.mutable_failure()->set_message(message);
  try {
    channel.Send(event.SerializeAsString());
  } catch (const std::system_error&) {
    return;
  }
}

}  // namespace agentjail::outside
