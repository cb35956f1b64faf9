#include "daemon/keeper/borrowed_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/path.h"
#include "base/unix_socket.h"
#include "daemon/keeper/activation.h"

namespace agentjail {
namespace {

constexpr char kBorrowedSocketName[] = "borrowed-control-socket";
constexpr int kLenderPatienceMilliseconds = 1000;  // One that is cut off tries again.

}  // namespace

BorrowedSocket::BorrowedSocket(EventLoop& loop, KeeperLink& keeper,
                               const std::string& state_directory, Serve serve)
    : loop_(loop), keeper_(keeper), serve_(std::move(serve)) {
  for (UniqueFd& kept : keeper.Copy(kBorrowedSocketName)) serving_ = serve_(std::move(kept));
  const std::string path = JoinPath(state_directory, kLendingSocket);
  try {
    unlink(path.c_str());
    UniqueFd lenders = ListenUnix(path, kPacketSocket);
    Check(fcntl(lenders.get(), F_SETFL, O_NONBLOCK), "configure", path);
    lenders_ = loop.WhenReadable(std::move(lenders), [this](int fd) { Take(fd); });
  } catch (const std::system_error& error) {
    spdlog::warn("a service that starts now cannot pass its socket: {}", error.what());
  }
}

BorrowedSocket::~BorrowedSocket() {
  loop_.Await([this] { lenders_.reset(); });
}

void BorrowedSocket::Take(int lenders) {
  const UniqueFd lender = AcceptConnection(lenders);
  pollfd sent{.fd = lender.get(), .events = POLLIN};
  if (!lender || poll(&sent, 1, kLenderPatienceMilliseconds) != 1) return;
  std::optional<Parcel> parcel = ReceiveParcel(lender.get());
  if (!parcel || parcel->descriptors.size() != 1) return;
  keeper_.Keep(kBorrowedSocketName, {parcel->descriptors[0].get()});
  serving_ = serve_(std::move(parcel->descriptors[0]));
  spdlog::info("a service manager replaced the control socket; now serving that one");
  SendParcel(lender.get(), "taken");
}

}  // namespace agentjail
