#include "base/outside_channel.h"

#include <csignal>
#include <cstdint>
#include <cstring>

#include "base/error.h"
#include "base/unix_socket.h"

namespace agentjail {

bool IsRelayedSignal(int number) {
  return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM ||
         number == SIGUSR1 || number == SIGUSR2;
}

void OutsideChannel::Send(std::string_view message, std::span<const int> descriptors) {
  const auto length = static_cast<uint32_t>(message.size());
  SendParcel(fd(), {reinterpret_cast<const char*>(&length), sizeof length}, descriptors);
  for (size_t sent = 0; sent < message.size(); sent += kMaxParcelBytes) {
    SendParcel(fd(), message.substr(sent, kMaxParcelBytes));
  }
}

bool OutsideChannel::Fill(size_t size) {
  while (buffer_.size() < size) {
    std::optional<Parcel> parcel = ReceiveParcel(fd());
    if (!parcel) return false;
    buffer_ += parcel->data;
    if (!parcel->descriptors.empty()) descriptors_ = std::move(parcel->descriptors);
  }
  return true;
}

std::optional<std::string> OutsideChannel::Receive() {
  uint32_t length = 0;
  if (!Fill(sizeof length)) return std::nullopt;
  std::memcpy(&length, buffer_.data(), sizeof length);
  if (length > limit_) {
    throw UserError("a message is longer than the limit of " + std::to_string(limit_) + " bytes");
  }
  if (!Fill(sizeof length + length)) return std::nullopt;
  std::string message = buffer_.substr(sizeof length, length);
  buffer_.erase(0, sizeof length + length);
  return message;
}

}  // namespace agentjail
