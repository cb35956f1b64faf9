#include "daemon/network/resolver.h"

#include <ifaddrs.h>
#include <netdb.h>

#include <cstring>
#include <list>

#include "base/error.h"
#include "daemon/network/namespace.h"
#include "daemon/network/sockets.h"
#include "policy/network/judge_host.h"

namespace agentjail::net {

struct Race {
  explicit Race(const Executor& executor) : news(executor) {}
  asio::steady_timer news;
  std::list<Socket> sockets;
  Socket* winner = nullptr;
  size_t failures = 0;
  std::exception_ptr first_failure;
};

// Ends the attempts that are left, however the race ends.
struct RaceGuard {
  Race& race;
  ~RaceGuard() {
    boost::system::error_code ignored;
    for (Socket& socket : race.sockets) socket.close(ignored);
  }
};

namespace {

constexpr int kMaxRunningLookups = 32;
constexpr size_t kMaxAddressesTried = 16;
constexpr auto kLookupLifetime = std::chrono::seconds(2);
constexpr auto kAttemptDelay = std::chrono::milliseconds(250);  // As in RFC 8305.

void AddSocketAddress(const sockaddr* address, std::vector<Address>& addresses) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return;
  }
  Endpoint endpoint;
  std::memcpy(endpoint.data(), address,
              address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  addresses.push_back(AddressOf(endpoint));
}

ResolvedHost ResolveBlocking(const std::string& host) {
  ResolvedHost resolved;
  ifaddrs* interfaces = nullptr;
  Check(getifaddrs(&interfaces), "list", "this machine's addresses");
  for (const ifaddrs* at = interfaces; at != nullptr; at = at->ifa_next) {
    AddSocketAddress(at->ifa_addr, resolved.own);
  }
  freeifaddrs(interfaces);

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* answers = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &answers)) {
    resolved.error = "this machine cannot resolve " + host + ": " + gai_strerror(error);
    return resolved;
  }
  for (const addrinfo* at = answers; at != nullptr; at = at->ai_next) {
    AddSocketAddress(at->ai_addr, resolved.addresses);
  }
  freeaddrinfo(answers);
  return resolved;
}

// Alternates the families, so that one that is broken costs one delay.
std::vector<Address> AlternateFamilies(std::vector<Address> addresses) {
  for (auto at = addresses.begin(); at != addresses.end(); ++at) {
    const auto other = std::find_if(at + 1, addresses.end(), [&](const Address& address) {
      return address.is_v4() != at->is_v4();
    });
    if (other != addresses.end()) std::rotate(at + 1, other, other + 1);
  }
  return addresses;
}

Task<> Attempt(std::shared_ptr<Race> race, Endpoint endpoint) {
  try {
    Socket& socket = race->sockets.emplace_back(
        ToSocket(race->news.get_executor(),
                 Namespace().OpenSocket(endpoint.protocol().family(), SOCK_STREAM)));
    co_await ConnectTo(socket, endpoint);
    if (race->winner == nullptr) race->winner = &socket;
  } catch (const std::exception&) {
    if (race->failures++ == 0) race->first_failure = std::current_exception();
  }
  race->news.cancel();
}

}  // namespace

struct Resolver::Lookup {
  explicit Lookup(const Executor& executor) : done(executor) {}
  Event done;
  ResolvedHost result;
  Clock::time_point expires = Clock::time_point::max();
};

Task<> Resolver::Run(std::string host, std::shared_ptr<Lookup> lookup,
                     std::shared_ptr<int> running) {
  while (*running >= kMaxRunningLookups) co_await Sleep(std::chrono::milliseconds(20));
  ++*running;
  const auto result = std::make_shared<ResolvedHost>();
  const std::function<void()> work = [host, result] { *result = ResolveBlocking(host); };
  try {
    co_await RunOffThread(work);
    lookup->result = *result;
  } catch (const std::exception& error) {
    lookup->result.error = error.what();
  }
  --*running;
  lookup->expires = Clock::now();
  if (lookup->result.error.empty()) lookup->expires += kLookupLifetime;
  lookup->done.Signal();
}

Task<ResolvedHost> Resolver::Resolve(std::string host) {
  if (!Address::Parse(host) && IsLoopbackHost(host)) {
    ResolvedHost loopback;
    loopback.addresses = {Loopback4(), Loopback6()};
    co_return loopback;
  }
  // A burst of connections shares one look-up.
  const auto now = Clock::now();
  std::erase_if(lookups_, [&](const auto& entry) { return entry.second->expires <= now; });
  const auto [entry, is_new] = lookups_.try_emplace(host);
  if (is_new) entry->second = std::make_shared<Lookup>(scope_.executor());
  const std::shared_ptr<Lookup> lookup = entry->second;
  if (is_new) scope_.Spawn(Run(host, lookup, running_));
  co_await lookup->done.Wait();
  co_return lookup->result;
}

Task<Socket> ConnectToAny(Scope& scope, std::vector<Address> addresses, uint16_t port) {
  if (addresses.empty()) throw boost::system::system_error(asio::error::host_not_found);
  addresses = AlternateFamilies(std::move(addresses));
  const size_t count = std::min(addresses.size(), kMaxAddressesTried);
  const auto race = std::make_shared<Race>(scope.executor());
  const RaceGuard guard{*race};
  for (size_t started = 0; race->winner == nullptr;) {
    if (race->failures == count) std::rethrow_exception(race->first_failure);
    if (started < count) scope.Spawn(Attempt(race, ToEndpoint(addresses[started++], port)));
    if (race->failures == started) continue;
    race->news.expires_after(kAttemptDelay);
    co_await Doze(race->news);
  }
  // A client's own keep-alives end at the relay, and no longer hold a NAT's entry open.
  KeepAlive(*race->winner);
  co_return std::move(*race->winner);
}

}  // namespace agentjail::net
