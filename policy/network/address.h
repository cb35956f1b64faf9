#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace agentjail {

enum class AddressClass {
  kPublic,
  kLan,        // RFC 1918, CGNAT and ULA.
  kLoopback,   // Also the unspecified address, which the kernel treats as loopback.
  kLinkLocal,  // Also the cloud metadata services that sit outside 169.254.0.0/16.
  kUnusable,   // Multicast and broadcast.
};

// An IP address. IPv4 is held in its mapped form, so both spellings are one value.
class Address {
 public:
  using Bytes = std::array<uint8_t, 16>;

  explicit Address(const Bytes& bytes) : bytes_(bytes) {}
  static Address V4(uint32_t value);

  // Takes the standard forms only: not "127.1", "0x7f000001", brackets or a zone.
  static std::optional<Address> Parse(std::string_view text);

  bool is_v4() const;
  uint32_t v4() const;
  const Bytes& bytes() const { return bytes_; }
  std::string ToString() const;

  // `bits` counts from the start of the network's own family.
  bool IsIn(const Address& network, int bits) const;

  // The IPv4 address that a NAT64, 6to4 or similar address leads to; otherwise this one.
  Address Unwrapped() const;
  AddressClass Classify() const;

  bool operator==(const Address&) const = default;

 private:
  Bytes bytes_;
};

}  // namespace agentjail
