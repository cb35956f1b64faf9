#include "daemon/network/name_server.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/network/namespace.h"
#include "policy/network/dns_message.h"
#include "policy/network/host_pattern.h"
#include "policy/network/wire.h"

namespace agentjail::net {
namespace {

constexpr char kNamesFile[] = "names";
constexpr size_t kMaxNamesFile = NameTable::kMaxNames * 300;
constexpr int kMaxWaitingQueries = 256;
constexpr auto kStreamQueryLimit = std::chrono::seconds(60);

// Programs make these unasked, and nothing is lost when they fail.
bool IsReverseLookup(const std::string& name) {
  return name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa");
}

}  // namespace

NameServer::NameServer(Scope& services, Egress& egress, std::string directory, bool resumed)
    : services_(services), egress_(egress), directory_(std::move(directory)) {
  if (!resumed) return;
  try {
    names_.Restore(ReadFile(JoinPath(directory_, kNamesFile), kMaxNamesFile).value_or(""));
  } catch (const std::exception& error) {
    spdlog::warn("network: a sandbox must look its hosts up again: {}", error.what());
  }
}

Task<> NameServer::ServeDatagrams(UniqueFd socket) {
  const auto shared = std::make_shared<Descriptor>(services_.executor(), socket.get());
  socket.release();
  std::string buffer(kMaxDnsQuery + 1, '\0');
  while (true) {
    co_await Readable(*shared);
    Endpoint client;
    socklen_t size = client.capacity();
    const ssize_t count = recvfrom(shared->native_handle(), buffer.data(), buffer.size(),
                                   MSG_DONTWAIT, client.data(), &size);
    if (count == -1) continue;
    // A query that is dropped is sent again.
    if (waiting_ < kMaxWaitingQueries) {
      services_.Spawn(AnswerDatagram(shared, client, buffer.substr(0, count)));
    }
  }
}

Task<> NameServer::AnswerDatagram(std::shared_ptr<Descriptor> socket, Endpoint client,
                                  std::string message) {
  ++waiting_;
  const std::string reply = co_await Answer(std::move(message));
  --waiting_;
  if (reply.empty()) co_return;
  sendto(socket->native_handle(), reply.data(), reply.size(), MSG_DONTWAIT, client.data(),
         client.size());
}

Task<> NameServer::ServeStream(Socket client) {
  bool in_time = true;
  while (in_time) {
    in_time = co_await egress_.scope().Within(kStreamQueryLimit, AnswerNext(client));
  }
}

Task<> NameServer::AnswerNext(Socket& client) {
  co_await Readable(client);  // Lets other connections have their turn.
  const std::string length = co_await Receive(client, 2);
  const std::string message = co_await Receive(client, WireReader(length).Number(2));
  const std::string reply = co_await Answer(message);
  std::string framed;
  AppendNumber(framed, reply.size(), 2);
  framed += reply;
  if (!reply.empty()) co_await SendAll(client, framed);
  if (!ParseDnsQuery(message)) throw std::runtime_error("malformed DNS query");
}

Task<std::string> NameServer::Answer(std::string message) {
  const std::optional<DnsQuery> query = ParseDnsQuery(message);
  if (!query) {
    egress_.journal().Refused(kMalformedRule, "DNS", "the sandbox sent a malformed DNS query");
    co_return DnsRejection(message);
  }
  const std::optional<std::string> name = NormalizeHost(query->name);
  if (!name || Address::Parse(*name)) {
    const std::string shown = Printable(query->name);
    egress_.journal().Refused(kMalformedRule, shown, "\"" + shown + "\" is not a host name");
    co_return DnsReply(*query, DnsStatus::kNoSuchName);
  }
  if (IsReverseLookup(*name)) co_return DnsReply(*query, DnsStatus::kNoSuchName);
  std::vector<Address> addresses;
  if (IsLoopbackHost(*name)) {
    addresses = {Loopback4(), Loopback6()};
    co_return DnsReply(*query, DnsStatus::kOk, addresses);
  }

  // The relay itself answers for the upstream proxy.
  if (!IsUpstreamProxy(egress_.spec(), *name, std::nullopt)) {
    const HostVerdict verdict = co_await egress_.Decide(*name, std::nullopt);
    // A resolver gives up in seconds, so it is the connection that waits for a person.
    const bool refused = !verdict.allowed && !IsForAPerson(egress_.spec(), verdict);
    if (refused || verdict.monitored) egress_.journal().Judged(*name, verdict);
    if (refused) co_return DnsReply(*query, DnsStatus::kNoSuchName);
  }
  // The address only stands for the name, so IPv4 will do even for a host that has only IPv6.
  if (query->type == kDnsTypeA) {
    const std::optional<Address> address = Assign(*name);
    if (!address) co_return DnsReply(*query, DnsStatus::kFailure);
    addresses.push_back(*address);
  }
  co_return DnsReply(*query, DnsStatus::kOk, addresses);
}

std::optional<Address> NameServer::Assign(const std::string& name) {
  if (const auto known = names_.AddressOf(name)) return known;
  const auto address = names_.Add(name, [&](const Address& candidate) {
    const std::string rule = JudgeHost(egress_.spec(), candidate.ToString(), std::nullopt).rule;
    return rule == kHostListedRule || rule == kHostBlockedRule;
  });
  if (!address) {
    egress_.journal().Refused(
        kLimitRule, "names",
        "a sandbox may look up " + std::to_string(NameTable::kMaxNames) + " different names");
    return std::nullopt;
  }
  if (directory_.empty()) return address;
  try {
    MakeDirectories(directory_);
    const std::string path = JoinPath(directory_, kNamesFile);
    const UniqueFd file = Open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0600);
    std::string text(lseek(file.get(), 0, SEEK_END) == 0 ? NameTable::kSavedHeader : "");
    WriteAll(file.get(), text + NameTable::SavedLine(name, *address), path);
  } catch (const std::exception& error) {
    spdlog::warn("network: {} will need a new look-up after a restart: {}", name, error.what());
  }
  return address;
}

}  // namespace agentjail::net
