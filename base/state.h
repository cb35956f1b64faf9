#pragma once

#include <string>
#include <string_view>

// Where agentjail keeps things.
namespace agentjail {

// Names in the state directory.
inline constexpr char kPolicyFile[] = "policy.yaml";
inline constexpr char kAuditFile[] = "audit.db";
inline constexpr char kLogFile[] = "daemon.log";
inline constexpr char kLockFile[] = "daemon.lock";
inline constexpr char kStartLockFile[] = "start.lock";
inline constexpr char kControlSocket[] = "control.sock";
inline constexpr char kControlToken[] = "control.token";
inline constexpr char kHandoverSocket[] = "handover.sock";

// Inside every sandbox: a read-only directory of our own, and the agent socket in it.
inline constexpr char kInsideDirectory[] = "/dev/agentjail";
inline constexpr char kInsideSocket[] = "/dev/agentjail/agent.sock";

// gRPC metadata: the control token, and the client's version.
inline constexpr char kTokenHeader[] = "agentjail-token";
inline constexpr char kVersionHeader[] = "agentjail-version";

std::string_view Version();

// $HOME; throws UserError if it is unset or relative.
std::string HomeDirectory();
std::string StateDirectory(std::string_view home);

// Makes the state directory if need be. Throws UserError if it cannot be used.
void EnsureStateDirectory(const std::string& path);

// The directory that holds the running program and its siblings.
std::string ProgramDirectory();

// On Linux the kernel alone decides. On macOS it also needs AGENTJAIL_INSIDE.
bool InsideSandbox();

// How this process reaches a path beneath kInsideDirectory.
std::string InsidePath(std::string_view path);

}  // namespace agentjail
