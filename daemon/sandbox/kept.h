#pragma once

#include <vector>

#include "daemon/keeper/keeper_link.h"
#include "daemon/sandbox/prepare.h"
#include "daemon/sandbox/sandbox.h"

// A sandbox as the keeper holds it: a record, the pidfd, and the descriptors that were handed over.
namespace agentjail {

void LeaveWithKeeper(KeeperLink& keeper, const Sandbox& sandbox);

struct KeptSandbox {
  std::unique_ptr<Sandbox> sandbox;  // With no spec or companions yet.
  Resumption resumption;
};

// Throws if the record cannot be read.
KeptSandbox ReadKept(std::vector<UniqueFd> descriptors);

}  // namespace agentjail
