#pragma once

#include <cstddef>
#include <cstdint>

// How a sandbox asks for a page to be opened outside: it sends the URL as one line to this port of
// its own loopback. The answer is one line, empty for yes, or else the reason.
namespace agentjail {

inline constexpr uint16_t kBrowserPort = 61441;
inline constexpr size_t kLongestBrowserUrl = 8192;

}  // namespace agentjail
