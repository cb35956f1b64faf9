#pragma once

// The descriptors that a launcher hands to the daemon, besides the spec's other listeners.
namespace agentjail {

inline constexpr char kAgentListener[] = "agent";
inline constexpr char kUserNamespace[] = "user-namespace";
inline constexpr char kMountNamespace[] = "mount-namespace";
inline constexpr char kNetworkNamespace[] = "network-namespace";
inline constexpr char kSeccompNotifications[] = "seccomp";
inline constexpr char kHostRoot[] = "host-root";  // The hidden tree in the sandbox's namespace.
inline constexpr char kSandboxRoot[] = "sandbox-root";

// The launcher waits on this pipe until the sandbox is guarded. The daemon writes kGuarded, or why
// it is not.
inline constexpr char kAnswerPipe[] = "answer";
inline constexpr char kGuarded[] = "guarded";

}  // namespace agentjail
