#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

// How a sandbox asks the daemon to act outside. gRPC can carry no descriptor, so this is a stream
// socket of its own, with the messages of proto/approval.proto, each after its length.
namespace agentjail {

inline constexpr char kOutsideSocket[] = "/dev/agentjail/outside.sock";

// The caller's exit status when nothing ran, as with env(1) and timeout(1).
inline constexpr int kNotRunStatus = 125;

inline constexpr size_t kMaxBypassBytes = size_t{64} << 10;
inline constexpr size_t kMaxReasonBytes = 1000;
inline constexpr unsigned kMaxPatienceSeconds = 3600;
inline constexpr size_t kMaxImageBytes = size_t{32} << 20;

// The rule of a hook's denial that a person may yet lift. The hook asks again while it has time.
inline constexpr char kAwaitingApprovalRule[] = "approval/waiting";

// Whether a caller passes this signal on to its command.
bool IsRelayedSignal(int number);

class OutsideChannel {
 public:
  OutsideChannel(UniqueFd socket, size_t limit) : socket_(std::move(socket)), limit_(limit) {}

  int fd() const { return socket_.get(); }
  void Send(std::string_view message, std::span<const int> descriptors = {});

  // Nothing once the peer has closed. Throws UserError for a message past the limit.
  std::optional<std::string> Receive();

  // Whether Receive has input that polling `fd` would not show.
  bool HasBuffered() const { return !buffer_.empty(); }

  // The last that arrived.
  std::vector<UniqueFd> TakeDescriptors() { return std::exchange(descriptors_, {}); }

 private:
  bool Fill(size_t size);

  UniqueFd socket_;
  size_t limit_;
  std::string buffer_;
  std::vector<UniqueFd> descriptors_;
};

}  // namespace agentjail
