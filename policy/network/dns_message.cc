#include "policy/network/dns_message.h"

#include "policy/network/wire.h"

namespace agentjail {
namespace {

constexpr size_t kDnsHeaderSize = 12;
constexpr size_t kMaxWireLabel = 63;
constexpr size_t kMaxWireName = 255;
constexpr uint16_t kReplyFlag = 0x8000;
constexpr uint16_t kOpcodeBits = 0x7800;
constexpr uint16_t kAuthoritative = 0x0400;
constexpr uint16_t kRecursionDesired = 0x0100;
constexpr uint16_t kRecursionAvailable = 0x0080;
constexpr uint16_t kInternetClass = 1;
constexpr uint16_t kPointerToQuestion = 0xc000 | kDnsHeaderSize;
constexpr uint32_t kSecondsToLive = 60;

uint32_t FlagsOf(std::string_view message) { return WireReader(message.substr(2)).Number(2); }

std::string ReplyHeader(std::string_view query, DnsStatus status, int questions, int answers) {
  std::string header(query.substr(0, 2));
  const uint32_t repeated = FlagsOf(query) & (kOpcodeBits | kRecursionDesired);
  const uint32_t own = kReplyFlag | kAuthoritative | kRecursionAvailable;
  AppendNumber(header, repeated | own | static_cast<uint32_t>(status), 2);
  AppendNumber(header, questions, 2);
  AppendNumber(header, answers, 2);
  AppendNumber(header, 0, 4);
  return header;
}

}  // namespace

std::optional<DnsQuery> ParseDnsQuery(std::string_view message) {
  if (message.size() > kMaxDnsQuery) return std::nullopt;
  WireReader reader(message);
  reader.Bytes(2);
  if ((reader.Number(2) & (kReplyFlag | kOpcodeBits)) != 0) return std::nullopt;
  if (reader.Number(2) != 1) return std::nullopt;
  reader.Bytes(6);

  DnsQuery query;
  // A compression pointer reads as too long a label: the first name has nothing to point at.
  while (const size_t length = reader.Number(1)) {
    if (length > kMaxWireLabel) return std::nullopt;
    if (!query.name.empty()) query.name += '.';
    for (const char byte : reader.Bytes(length)) {
      if (byte == '.') query.name += '\\';
      query.name += byte;
    }
  }
  if (message.size() - reader.remaining() > kDnsHeaderSize + kMaxWireName) return std::nullopt;
  query.type = reader.Number(2);
  if (reader.Number(2) != kInternetClass || reader.failed()) return std::nullopt;
  query.message = message.substr(0, message.size() - reader.remaining());
  return query;
}

std::string DnsReply(const DnsQuery& query, DnsStatus status, std::span<const Address> addresses) {
  std::string records;
  int count = 0;
  for (const Address& address : addresses) {
    if (query.type != (address.is_v4() ? kDnsTypeA : kDnsTypeAaaa)) continue;
    const auto bytes = std::span(address.bytes()).last(address.is_v4() ? 4 : 16);
    AppendNumber(records, kPointerToQuestion, 2);
    AppendNumber(records, query.type, 2);
    AppendNumber(records, kInternetClass, 2);
    AppendNumber(records, kSecondsToLive, 4);
    AppendNumber(records, bytes.size(), 2);
    records.append(bytes.begin(), bytes.end());
    ++count;
  }
  return ReplyHeader(query.message, status, 1, count) + query.message.substr(kDnsHeaderSize) +
         records;
}

std::string DnsRejection(std::string_view message) {
  if (message.size() < kDnsHeaderSize || (FlagsOf(message) & kReplyFlag) != 0) return {};
  return ReplyHeader(message, DnsStatus::kMalformed, 0, 0);
}

}  // namespace agentjail
