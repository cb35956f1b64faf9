#include "policy/network/opening.h"

#include <algorithm>

#include "policy/network/host_pattern.h"
#include "policy/network/wire.h"

namespace agentjail {
namespace {

constexpr uint8_t kFirstRecordType = 20;
constexpr uint8_t kHandshakeRecord = 22;
constexpr uint8_t kLastRecordType = 24;
constexpr uint8_t kTlsMajorVersion = 3;
constexpr size_t kMaxRecord = 16384;
constexpr uint8_t kClientHello = 1;
constexpr size_t kHandshakeHeader = 4;
constexpr size_t kVersionAndRandom = 34;
constexpr uint16_t kServerNameExtension = 0;
constexpr uint8_t kHostNameType = 0;

// Exactly one name: with two, the server might heed the one that was not checked.
std::optional<std::string> ParseServerName(std::string_view extension) {
  WireReader outer(extension);
  WireReader list(outer.Counted(2));
  const bool is_host_name = list.Number(1) == kHostNameType;
  const std::string_view name = list.Counted(2);
  if (!is_host_name || list.remaining() != 0 || outer.remaining() != 0) return std::nullopt;
  return NormalizeHost(name);
}

ClientOpening ParseClientHello(std::string_view body) {
  WireReader hello(body);
  hello.Bytes(kVersionAndRandom);
  hello.Counted(1);  // Session ID.
  hello.Counted(2);  // Cipher suites.
  hello.Counted(1);  // Compression methods.
  WireReader extensions(hello.remaining() == 0 ? std::string_view() : hello.Counted(2));
  if (hello.failed() || hello.remaining() != 0) return {ClientOpening::Kind::kMalformed};

  ClientOpening opening{ClientOpening::Kind::kTls};
  while (extensions.remaining() != 0) {
    const uint32_t type = extensions.Number(2);
    const std::string_view data = extensions.Counted(2);
    if (extensions.failed()) return {ClientOpening::Kind::kMalformed};
    if (type != kServerNameExtension) continue;
    auto name = ParseServerName(data);
    if (!name || !opening.server_name.empty()) return {ClientOpening::Kind::kMalformed};
    opening.server_name = std::move(*name);
  }
  return opening;
}

// A hello may be cut into any number of records.
ClientOpening ParseRecords(std::string_view bytes) {
  WireReader records(bytes);
  std::string handshake;
  while (records.remaining() != 0) {
    if (records.Number(1) != kHandshakeRecord) return {ClientOpening::Kind::kMalformed};
    records.Bytes(2);
    const size_t length = records.Number(2);
    if (records.failed()) break;
    if (length == 0 || length > kMaxRecord) return {ClientOpening::Kind::kMalformed};
    handshake += records.Bytes(std::min(length, records.remaining()));
    if (handshake.size() < kHandshakeHeader) continue;

    WireReader message(handshake);
    const bool is_hello = message.Number(1) == kClientHello;
    const size_t size = message.Number(3);
    if (!is_hello || size > kMaxOpening) return {ClientOpening::Kind::kMalformed};
    if (size <= message.remaining()) return ParseClientHello(message.Bytes(size));
  }
  return {bytes.size() < kMaxOpening ? ClientOpening::Kind::kPartialTls
                                     : ClientOpening::Kind::kMalformed};
}

// As lenient as servers are, which skip empty lines and take any method.
ClientOpening ParseRequestLine(std::string_view bytes) {
  const bool more_may_come = bytes.size() < kMaxOpening;
  bytes.remove_prefix(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
  const std::string_view line = bytes.substr(0, bytes.find('\n'));
  const std::string_view method = line.substr(0, line.find(' '));
  const auto in_method = [](char c) {
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '-' || c == '_';
  };
  if (!std::ranges::all_of(method, in_method)) return {ClientOpening::Kind::kOther};
  if (line.find(" HTTP/", method.size() + 1) != line.npos) return {ClientOpening::Kind::kHttp};
  const bool unfinished = line.size() == bytes.size() && more_may_come;
  return {unfinished ? ClientOpening::Kind::kPartialText : ClientOpening::Kind::kOther};
}

}  // namespace

ClientOpening ParseOpening(std::string_view bytes, uint16_t port) {
  if (bytes.empty()) return {ClientOpening::Kind::kPartialText};
  const auto type = static_cast<uint8_t>(bytes[0]);
  if (type < kFirstRecordType || type > kLastRecordType) return ParseRequestLine(bytes);
  if (bytes.size() == 1) return {ClientOpening::Kind::kPartialTls};
  ClientOpening opening = ParseRecords(bytes);
  // Some TLS servers ignore the record's version, but other protocols start with a length that
  // may look like a record's type.
  const bool surely_tls =
      bytes[1] == kTlsMajorVersion || port == 443 || opening.kind == ClientOpening::Kind::kTls;
  return surely_tls ? opening : ClientOpening{ClientOpening::Kind::kOther};
}

}  // namespace agentjail
