#include "policy/network/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <vector>

namespace agentjail {
namespace {

constexpr int kMappedPrefixBits = 96;

struct Range {
  Address network;
  int bits;
  AddressClass address_class;
};

Address Literal(std::string_view text) { return Address::Parse(text).value_or(Address::V4(0)); }

// The first match counts.
const std::vector<Range>& Ranges() {
  using enum AddressClass;
  static const std::vector<Range> ranges = {
      {Literal("169.254.0.0"), 16, kLinkLocal},
      {Literal("100.100.100.200"), 32, kLinkLocal},
      {Literal("168.63.129.16"), 32, kLinkLocal},
      {Literal("192.0.0.192"), 32, kLinkLocal},
      {Literal("fd00:ec2::"), 32, kLinkLocal},
      {Literal("fd20:ce::254"), 128, kLinkLocal},
      {Literal("fe80::"), 10, kLinkLocal},
      {Literal("127.0.0.0"), 8, kLoopback},
      {Literal("0.0.0.0"), 8, kLoopback},
      {Literal("::"), 127, kLoopback},
      {Literal("10.0.0.0"), 8, kLan},
      {Literal("172.16.0.0"), 12, kLan},
      {Literal("192.168.0.0"), 16, kLan},
      {Literal("100.64.0.0"), 10, kLan},
      {Literal("fc00::"), 7, kLan},
      {Literal("fec0::"), 10, kLan},
      {Literal("64:ff9b:1::"), 48, kLan},
      {Literal("224.0.0.0"), 4, kUnusable},
      {Literal("255.255.255.255"), 32, kUnusable},
      {Literal("ff00::"), 8, kUnusable},
  };
  return ranges;
}

uint32_t WordAt(const Address::Bytes& bytes, size_t at) {
  uint32_t word = 0;
  for (size_t i = at; i < at + 4; ++i) word = word << 8 | bytes[i];
  return word;
}

}  // namespace

Address Address::V4(uint32_t value) {
  Bytes bytes{};
  bytes[10] = bytes[11] = 0xff;
  for (int i = 0; i < 4; ++i) bytes[15 - i] = static_cast<uint8_t>(value >> (8 * i));
  return Address(bytes);
}

std::optional<Address> Address::Parse(std::string_view text) {
  if (text.size() >= INET6_ADDRSTRLEN || text.find('\0') != text.npos) return std::nullopt;
  const std::string terminated(text);
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return V4(ntohl(v4.s_addr));
  if (Bytes v6{}; inet_pton(AF_INET6, terminated.c_str(), v6.data()) == 1) return Address(v6);
  return std::nullopt;
}

bool Address::is_v4() const { return *this == V4(v4()); }
uint32_t Address::v4() const { return WordAt(bytes_, 12); }

std::string Address::ToString() const {
  char text[INET6_ADDRSTRLEN];
  return is_v4() ? inet_ntop(AF_INET, &bytes_[12], text, sizeof text)
                 : inet_ntop(AF_INET6, bytes_.data(), text, sizeof text);
}

bool Address::IsIn(const Address& network, int bits) const {
  if (is_v4() != network.is_v4()) return false;
  if (is_v4()) bits += kMappedPrefixBits;
  for (size_t i = 0; i < bytes_.size() && bits > 0; ++i, bits -= 8) {
    if ((bytes_[i] ^ network.bytes_[i]) >> (8 - std::min(bits, 8)) != 0) return false;
  }
  return true;
}

Address Address::Unwrapped() const {
  static const Address nat64 = Literal("64:ff9b::");
  static const Address translated = Literal("::ffff:0:0:0");
  static const Address compatible = Literal("::");
  static const Address six_to_four = Literal("2002::");
  static const Address teredo = Literal("2001::");
  if (IsIn(nat64, 96) || IsIn(translated, 96) || (IsIn(compatible, 96) && v4() > 1)) {
    return V4(v4());
  }
  if (IsIn(six_to_four, 16)) return V4(WordAt(bytes_, 2));
  if (IsIn(teredo, 32)) return V4(~v4());
  return *this;
}

AddressClass Address::Classify() const {
  const Address target = Unwrapped();
  for (const Range& range : Ranges()) {
    if (target.IsIn(range.network, range.bits)) return range.address_class;
  }
  return AddressClass::kPublic;
}

}  // namespace agentjail
