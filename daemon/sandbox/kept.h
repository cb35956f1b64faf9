#pragma once

#include <vector>

#include "base/unix_socket.h"
#include "daemon/keeper/keeper_link.h"
#include "daemon/sandbox/prepare.h"
#include "daemon/sandbox/sandbox.h"

// A sandbox as the keeper holds it: a record and the pidfd from before the launcher gets its
// answer, and the handover from when that arrives.
namespace agentjail {

void LeaveWithKeeper(KeeperLink& keeper, const Sandbox& sandbox);
void LeaveHandoverWithKeeper(KeeperLink& keeper, const std::string& id, const Parcel& handover);
void DropFromKeeper(KeeperLink& keeper, const std::string& id);

// Gives the sandbox the descriptors, or the launcher's failure, and uses up its ticket.
void ApplyHandover(Parcel handover, Sandbox& sandbox);

struct KeptSandbox {
  std::unique_ptr<Sandbox> sandbox;  // With no spec or companions yet.
  Resumption resumption;
};

// The sandboxes of earlier processes. One whose record cannot be read is logged and left out.
std::vector<KeptSandbox> ReadKept(const KeeperLink& keeper);

}  // namespace agentjail
