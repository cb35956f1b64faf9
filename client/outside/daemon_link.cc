#include "client/outside/daemon_link.h"

#include <sys/socket.h>

#include "base/files.h"
#include "base/state.h"
#include "base/unix_socket.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

UniqueFd ConnectToOutside() {
  if (UniqueFd socket = ConnectUnix(InsidePath(kOutsideSocket), SOCK_STREAM)) return socket;
  throw ExitError(kNotRunStatus,
                  InsideSandbox()
                      ? "no daemon serves this sandbox's requests; permish makes none, and "
                        "otherwise the user can look with `agentjailctl doctor`"
                      : "this works only inside a sandbox; here, run the command itself");
}

}  // namespace

DaemonLink::DaemonLink(const v1::OutsideRequest& request)
    : channel_(ConnectToOutside(), 2 * kMaxImageBytes) {
  try {
    channel_.Send(request.SerializeAsString());
  } catch (const std::system_error&) {
    Answer();  // The daemon closed early, and its reason says more.
    throw;
  }
}

std::optional<v1::OutsideEvent> DaemonLink::Next() {
  const std::optional<std::string> message = channel_.Receive();
  v1::OutsideEvent event;
  if (!message || !event.ParseFromString(*message)) return std::nullopt;
  if (event.has_failure()) {
    throw ExitError(static_cast<int>(event.failure().status()), event.failure().message());
  }
  return event;
}

v1::OutsideEvent DaemonLink::Answer() {
  while (const std::optional<v1::OutsideEvent> event = Next()) {
    if (!event->has_waiting()) return *event;
    PrintDiagnostic("agentjail",
                    "waiting for the user to run, outside the sandbox: agentjailctl "
                    "approve " +
                        event->waiting());
  }
  throw ExitError(kNotRunStatus, "the daemon stopped before it answered; ask again");
}

}  // namespace agentjail
