#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/launch.pb.h"

namespace agentjail {

struct PermishFlags {
  v1::Permissions permissions;  // Its paths are as written.
  bool quiet = false;
  bool explain = false;
  bool help = false;
  std::vector<std::string> command;
};

// Takes exact flags only: a prefix such as `--ful` would slip past an auto-approve pattern. Throws
// ExitError.
PermishFlags ParsePermishFlags(std::span<const std::string> arguments);

// The line that says what a command was given.
std::string PermishBanner(const PermishFlags& flags);

std::string_view PermishHelp();

}  // namespace agentjail
