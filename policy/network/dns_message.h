#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "policy/network/address.h"

namespace agentjail {

inline constexpr uint16_t kDnsTypeA = 1;
inline constexpr uint16_t kDnsTypeAaaa = 28;
inline constexpr size_t kMaxDnsQuery = 4096;

enum class DnsStatus { kOk = 0, kMalformed = 1, kFailure = 2, kNoSuchName = 3 };

struct DnsQuery {
  std::string name;  // As sent, but a dot within a label is "\.", which no host name holds.
  uint16_t type = 0;
  std::string message;  // The header and the question, which a reply repeats.
};

// Takes a standard query with one question of the Internet class, and ignores what follows that.
std::optional<DnsQuery> ParseDnsQuery(std::string_view message);

// Holds those of `addresses` that are of the type asked for.
std::string DnsReply(const DnsQuery& query, DnsStatus status,
                     std::span<const Address> addresses = {});

// The reply to a message that did not parse; empty if it deserves none.
std::string DnsRejection(std::string_view message);

}  // namespace agentjail
