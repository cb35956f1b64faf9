#include "daemon/keeper/keeper_link.h"

#include <system_error>

#include "base/unix_socket.h"
#include "daemon/keeper/protocol.h"

namespace agentjail {
namespace {

// With the keeper gone this process is about to stop, and there is nobody to tell.
void Tell(int link, std::string_view packet, const std::vector<int>& descriptors = {}) {
  try {
    SendParcel(link, packet, descriptors);
  } catch (const std::system_error& error) {
    if (error.code().value() != EPIPE && error.code().value() != ECONNRESET) throw;
  }
}

}  // namespace

std::vector<std::vector<UniqueFd>> KeeperLink::TakeKept() {
  std::vector<std::vector<UniqueFd>> kept;
  while (std::optional<Parcel> parcel = ReceiveParcel(link_.get())) {
    if (parcel->data == kEndPacket) break;
    kept.push_back(std::move(parcel->descriptors));
  }
  return kept;
}

void KeeperLink::Keep(const std::string& id, const std::vector<int>& descriptors) {
  Tell(link_.get(), std::string(kKeepPacket) + id, descriptors);
}

void KeeperLink::Drop(const std::string& id) { Tell(link_.get(), std::string(kDropPacket) + id); }

void KeeperLink::ReportReady(int log) { Tell(link_.get(), kReadyPacket, {log}); }

void KeeperLink::ReportStopping() { Tell(link_.get(), kStopPacket); }

}  // namespace agentjail
