#pragma once

#include <string_view>

// Between the keeper and the serving process. A keeper may be older than the process that it
// starts, so none of this may change.
namespace agentjail {

inline constexpr char kServeFlag[] = "--serve";

// The serving process inherits these.
inline constexpr int kControlListenerFd = 3;
inline constexpr int kHandoverListenerFd = 4;
inline constexpr int kKeeperLinkFd = 5;

// Packets on the link. The first two are followed by a sandbox's ID.
inline constexpr std::string_view kKeepPacket = "+";  // Also from the keeper, at the start.
inline constexpr std::string_view kDropPacket = "-";
inline constexpr std::string_view kEndPacket = "end";  // The keeper has sent all that it keeps.
inline constexpr std::string_view kReadyPacket = "ready";
inline constexpr std::string_view kStopPacket = "stop";

// The serving process's exit status when it wants a successor at once.
inline constexpr int kRestartStatus = 75;

}  // namespace agentjail
