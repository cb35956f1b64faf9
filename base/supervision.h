#pragma once

#include <array>
#include <cstdint>

// What the supervisor of the landlock tier agrees on with the daemon and with processes inside.
namespace agentjail {

// Options of prctl(2) that no kernel has. The sandbox's filter answers the first with 0, and passes
// the second, with the address and size of a narrower v1::Confinement, to the supervisor.
inline constexpr int kAskIfSupervised = 0x616a0001;
inline constexpr int kAskToNarrow = 0x616a0002;

// The daemon's one port for a sandbox. Each connection to it starts with a RelayHeader.
inline constexpr char kSupervisorListener[] = "door";  // As the keeper holds it across upgrades.

struct RelayHeader {
  std::array<char, 16> key;
  std::array<uint8_t, 16> address;  // Where the sandbox meant to go; IPv4 in its mapped form.
  uint16_t port;
};

// From these ABIs on, Landlock itself guards what the name says.
inline constexpr int kLandlockRenameAbi = 2;
inline constexpr int kLandlockTruncateAbi = 3;
inline constexpr int kLandlockTcpAbi = 4;
inline constexpr int kLandlockScopeAbi = 6;
inline constexpr int kLandlockSocketAbi = 9;

}  // namespace agentjail
