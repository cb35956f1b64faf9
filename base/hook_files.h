#pragma once

// Names in the state directory that the hook, its installer and the daemon share.
namespace agentjail {

inline constexpr char kHookFallbackFile[] = "hook-fallback.json";
inline constexpr char kShimDirectory[] = "bin";

}  // namespace agentjail
