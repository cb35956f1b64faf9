#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/spec.h"

namespace agentjail {

// What sandbox-exec takes.
struct SeatbeltProfile {
  std::string text;                     // SBPL, in printable ASCII and newlines.
  std::vector<std::string> parameters;  // NAME=value, for the paths that hold anything else.
};

// Throws UserError if it would be too long for a command line.
SeatbeltProfile MakeSeatbeltProfile(const Spec& spec);

// For people, and still SBPL: the lines of `summary` and the parameters are comments.
std::string DescribeSeatbeltProfile(std::string_view summary, const SeatbeltProfile& profile);

}  // namespace agentjail
