#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/system.h"
#include "base/text.h"

// How a client learns, without a call, that the daemon is out of date. Other versions read these
// files, so a line may be added to their end and nothing else may change.
namespace agentjail {

// Names in the state directory. Each holds a DaemonIdentity.
inline constexpr char kRunningDaemonFile[] = "daemon.running";
inline constexpr char kNextDaemonFile[] = "daemon.next";  // What the keeper should start next.

inline constexpr size_t kMaxDaemonIdentityBytes = 16384;

struct DaemonIdentity {
  std::string version;
  std::string program;
  std::string stamp;  // Changes when the program's file is replaced.

  static std::string StampOf(const struct stat& status) {
    const timespec modified = ModificationTime(status);
    return std::to_string(status.st_size) + " " + std::to_string(modified.tv_sec) + " " +
           std::to_string(modified.tv_nsec);
  }

  static std::optional<DaemonIdentity> Parse(std::string_view text) {
    const auto lines = Split(text, '\n');
    if (lines.size() < 5 || lines[0] != kHeader || !lines[2].starts_with('/')) return std::nullopt;
    return DaemonIdentity{std::string(lines[1]), std::string(lines[2]), std::string(lines[3])};
  }

  std::string Text() const {
    return std::string(kHeader) + "\n" + version + "\n" + program + "\n" + stamp + "\n";
  }

  static constexpr std::string_view kHeader = "agentjail-daemon 1";
};

}  // namespace agentjail
