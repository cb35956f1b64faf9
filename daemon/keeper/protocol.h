#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

// Between the keeper and the serving process. A keeper may be older than the process that it
// starts, so none of this may change.
namespace agentjail {

// Each starts the other: the serving process does when its keeper was killed.
inline constexpr char kServeFlag[] = "--serve";
inline constexpr char kAdoptFlag[] = "--adopt";

// The one that is started inherits these.
inline constexpr int kControlListenerFd = 3;
inline constexpr int kHandoverSocketFd = 4;
inline constexpr int kKeeperLinkFd = 5;
inline constexpr int kDaemonLockFd = 6;

// Packets on the link. The first two are followed by a name, which means nothing to the keeper.
inline constexpr std::string_view kKeepPacket = "+";  // Also from the keeper, at the start.
inline constexpr std::string_view kDropPacket = "-";
inline constexpr std::string_view kEndPacket = "end";      // The keeper has sent all that it keeps.
inline constexpr std::string_view kReadyPacket = "ready";  // With the log, and the running program.
inline constexpr std::string_view kStopPacket = "stop";    // The keeper lets go, and hangs up.

// The serving process's exit status when it wants a successor at once.
inline constexpr int kRestartStatus = 75;

using KeptDescriptors = std::map<std::string, std::vector<UniqueFd>>;

// Takes over one of the descriptors above. Throws UserError if it is not open.
UniqueFd Inherit(int fd);

// Sends a keep packet for each entry.
void SendKept(int link, const KeptDescriptors& kept);

}  // namespace agentjail
