#pragma once

#include <cstdint>
#include <string_view>

#include "base/unique_fd.h"

namespace agentjail {

// 0 if the kernel has no Landlock.
int LandlockAbi();

// Debian's headers stop at Landlock ABI 2.
namespace landlock {

inline constexpr uint64_t kExecute = 0x1;
inline constexpr uint64_t kWriteFile = 0x2;
inline constexpr uint64_t kReadFile = 0x4;
inline constexpr uint64_t kReadDirectory = 0x8;
inline constexpr uint64_t kMakeDevices = 0x40 | 0x800;
inline constexpr uint64_t kMakeSocket = 0x200;
inline constexpr uint64_t kFirstRights = 0x1fff;
inline constexpr uint64_t kRefer = 0x2000;
inline constexpr uint64_t kTruncate = 0x4000;
inline constexpr uint64_t kResolveUnix = 0x10000;
inline constexpr uint64_t kAllRights = kFirstRights | kRefer | kTruncate | kResolveUnix;
inline constexpr uint64_t kReadRights = kExecute | kReadFile | kReadDirectory;
inline constexpr uint64_t kWriteRights = (kFirstRights | kRefer | kTruncate) & ~kMakeDevices;

inline constexpr uint64_t kConnectTcp = 0x2;
inline constexpr uint64_t kScopeAbstractSockets = 0x1;
inline constexpr uint64_t kScopeSignals = 0x2;

// What a ruleset takes away, less what this kernel does not know.
struct Handled {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

class Ruleset {
 public:
  explicit Ruleset(Handled handled);

  void Allow(int fd, uint64_t rights, std::string_view name);

  // /dev/stdout and the like reopen the file that the caller opened.
  void AllowStandardStreams();
  void Enforce();

 private:
  uint64_t files_ = 0;
  UniqueFd fd_;
};

}  // namespace landlock
}  // namespace agentjail
