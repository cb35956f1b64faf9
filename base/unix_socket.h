#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

// A `path` here may be longer than sun_path; `type` is SOCK_STREAM, SOCK_DGRAM or kPacketSocket.
namespace agentjail {

// The type of a socket on which each parcel arrives whole.
extern const int kPacketSocket;

UniqueFd ListenUnix(const std::string& path, int type);

// Returns no descriptor if nothing listens at `path`; throws on any other failure.
UniqueFd ConnectUnix(const std::string& path, int type);

// One packet and the descriptors that travel with it.
struct Parcel {
  std::string data;
  std::vector<UniqueFd> descriptors;
};

inline constexpr size_t kMaxParcelBytes = 16384;
inline constexpr size_t kMaxParcelDescriptors = 250;

// `data` must not be empty: an empty packet reads as the end of the connection.
void SendParcel(int socket, std::string_view data, std::span<const int> descriptors = {});

// Returns nothing once the peer has closed.
std::optional<Parcel> ReceiveParcel(int socket);

}  // namespace agentjail
