#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/ctl/control_client.h"
#include "client/ctl/doctor/proof.h"

// From what was tried to what the user is told.
namespace agentjail::ctl {

// What `agentjail probe` reports.
struct HostReport {
  std::string tier = "none";
  int landlock_abi = 0;
  std::vector<std::string> problems;  // Each has its cause and remedy.

  bool HasTopTier() const { return tier == "full" || tier == "seatbelt"; }
};

struct Finding {
  std::string name;
  std::string promise;
  std::string state;          // ok, note, warn or FAIL.
  std::optional<bool> holds;  // Nothing if it could not be tried.
  std::string detail;
  std::string remedy;
  std::vector<std::string> stopped;
};

// The trials run under the built-in policy, so the user's own is asked what it gives up.
struct Waiver {
  std::string detail;
  std::string remedy;
};
using Waivers = std::map<std::string, Waiver>;  // By guarantee.
Waivers FindWaivers(ControlClient& daemon, const v1::Context& context,
                    const v1::PolicyDescription& policy);

std::vector<Finding> Interpret(const Proof& proof, const HostReport& host, const Waivers& waivers,
                               bool is_managed);

}  // namespace agentjail::ctl
