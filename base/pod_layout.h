#pragma once

// Where things are in the pod of a remote session. Stopped sessions rely on these for ever.
namespace agentjail::pod {

// The volume. A sandbox is granted nothing of it but HOME.
inline constexpr char kVolume[] = "/session";
inline constexpr char kHome[] = "/session/home";
inline constexpr char kRecords[] = "/session/records";  // Logs, and the project as it was uploaded.

// What lasts only as long as the pod. No sandbox can read any of it.
inline constexpr char kPrivate[] = "/agentjail";
inline constexpr char kSecret[] = "/agentjail/secret";
inline constexpr char kRuntime[] = "/agentjail/run";

// Keys of the Secret, and the beginnings of others.
inline constexpr char kPolicyKey[] = "policy.yaml";
inline constexpr char kAuthoritiesKey[] = "authorities.pem";
inline constexpr char kGitLoginsKey[] = "git-credentials";
inline constexpr char kVariablesKey[] = "variables";  // These two hold NUL-ended NAME=value.
inline constexpr char kLoginKey[] = "login";
inline constexpr char kManagedPrefix[] = "managed-";
inline constexpr char kRulePackPrefix[] = "rules-";

inline constexpr char kSessionVariable[] = "AGENTJAIL_CLOUD_SESSION";  // Holds its name.

}  // namespace agentjail::pod
