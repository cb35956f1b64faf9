#include "daemon/network/port_bridge.h"

#include "daemon/network/plan.h"
#include "daemon/network/sockets.h"
#include "daemon/network/splice.h"
#include "policy/network/host_pattern.h"

namespace agentjail::net {
namespace {

constexpr size_t kMaxPublishedPorts = 100;

// The kernel tells nobody when a listener closes, or when the host gains one.
constexpr auto kPortPollPeriod = std::chrono::milliseconds(100);

std::string PortName(uint16_t port) { return "localhost:" + std::to_string(port); }

// Both families or neither: with one, a share of what is meant for another server would come here.
std::vector<UniqueFd> ListenOnLoopback(const Namespace& where, uint16_t port) {
  std::vector<UniqueFd> listeners;
  listeners.push_back(where.Listen(Loopback4(), port, SOCK_STREAM));
  try {
    listeners.push_back(where.Listen(Loopback6(), port, SOCK_STREAM));
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::address_in_use) throw;
  }
  return listeners;
}

template <typename Ports, typename Predicate>
void DismissIf(Ports& ports, const Predicate& unwanted) {
  std::erase_if(ports, [&](const auto& port) {
    if (!unwanted(port.first)) return false;
    for (const auto& listener : port.second.listeners) Acceptor::StopListening(*listener);
    return true;
  });
}

// The daemon sends real credentials to these, so the sandbox must not answer while they are down.
bool GetsCredentials(const Spec& spec, uint16_t port) {
  const auto provider = HostOfUrl(spec.provider.base_url);
  return IsUpstreamProxy(spec, "localhost", port) ||
         (provider && provider->port == port && IsLoopbackHost(provider->host));
}

bool SharesSocket(const std::vector<ListeningSocket>& a, const std::vector<ListeningSocket>& b) {
  return std::ranges::find_first_of(a, b, {}, &ListeningSocket::inode, &ListeningSocket::inode) !=
         a.end();
}

}  // namespace

void PortBridge::AdoptForwarded(UniqueFd listener) {
  Endpoint local;
  socklen_t size = local.capacity();
  // One that an earlier daemon dismissed no longer listens.
  if (GetOption(listener.get(), SOL_SOCKET, SO_ACCEPTCONN) != 1 ||
      getsockname(listener.get(), local.data(), &size) != 0) {
    return;
  }
  const Destination destination{"localhost", local.port()};
  forwarded_[local.port()].listeners.push_back(acceptor_.Serve(
      std::move(listener),
      [this, destination](Socket client) { return relay_.Serve(std::move(client), destination); }));
}

void PortBridge::Forward() {
  std::vector<ListeningSocket> listening;
  try {
    if (egress_.spec().policy->network.local) {
      if (!host_scanner_) host_scanner_.emplace(Namespace());
      listening = host_scanner_->Scan();
    }
  } catch (const std::system_error& error) {
    egress_.journal().Refused(kLocalRule, "localhost", error.what());
  }
  std::set<uint16_t> own;
  for (const auto& [number, port] : published_) own.insert(number);
  const std::set<uint16_t> wanted = PortsToForward(egress_.spec(), listening, own);
  DismissIf(forwarded_, [&](uint16_t port) { return !wanted.contains(port); });
  for (const uint16_t port : wanted) {
    if (forwarded_.try_emplace(port).second) OpenForwarded(port);
  }
  PollIfNeeded();
}

void PortBridge::OpenForwarded(uint16_t number) {
  try {
    for (UniqueFd& listener : ListenOnLoopback(inside_, number)) {
      AdoptForwarded(std::move(listener));
    }
  } catch (const std::system_error& error) {
    egress_.journal().Refused(
        kHostPortRule, PortName(number),
        "this machine's port cannot be shown inside: " + error.code().message());
  }
}

bool PortBridge::MayPublish(uint16_t port) const {
  const NetworkPolicy& network = egress_.spec().policy->network;
  const auto forwarded = forwarded_.find(port);
  if (forwarded != forwarded_.end() && !forwarded->second.listeners.empty()) return false;
  if (std::ranges::count(network.host_ports, port) != 0) return false;
  if (GetsCredentials(egress_.spec(), port)) return false;
  return network.publish_auto || std::ranges::count(network.publish, port) != 0;
}

void PortBridge::Publish() {
  const NetworkPolicy& network = egress_.spec().policy->network;
  std::map<uint16_t, std::vector<ListeningSocket>> wanted;
  try {
    if (network.publish_auto || !network.publish.empty()) {
      if (!inside_scanner_) inside_scanner_.emplace(inside_);
      const std::set<uint16_t> reserved = ReservedPorts(egress_.spec());
      for (const ListeningSocket& server : inside_scanner_->Scan()) {
        if (!reserved.contains(server.port) && MayPublish(server.port)) {
          wanted[server.port].push_back(server);
        }
      }
    }
  } catch (const std::system_error& error) {
    egress_.journal().Refused(kPublishRule, "localhost", error.what());
  }
  DismissIf(published_, [&](uint16_t port) { return !wanted.contains(port); });
  for (auto& [number, servers] : wanted) {
    if (!published_.contains(number) && published_.size() >= kMaxPublishedPorts) {
      egress_.journal().Refused(
          kLimitRule, "published ports",
          "a sandbox may publish " + std::to_string(kMaxPublishedPorts) + " ports at once");
      continue;
    }
    // A port that was taken is tried again only for a new server. Otherwise the sandbox would
    // seize it while its owner restarts.
    Port& port = published_[number];
    const bool is_new = !SharesSocket(port.servers, servers);
    port.servers = std::move(servers);
    if (is_new && port.listeners.empty()) OpenPublished(number, port);
  }
  PollIfNeeded();
}

void PortBridge::OpenPublished(uint16_t number, Port& port) {
  try {
    for (UniqueFd& listener : ListenOnLoopback(Namespace(), number)) {
      port.listeners.push_back(acceptor_.Serve(std::move(listener), [this, number](Socket client) {
        return CarryInward(std::move(client), number);
      }));
    }
    egress_.journal().Allowed(kPublishRule, PortName(number),
                              "a server in the sandbox is shown on this machine's loopback");
  } catch (const std::system_error& error) {
    egress_.journal().Refused(
        kPublishRule, PortName(number),
        "a server in the sandbox cannot be shown on this machine: " + error.code().message());
  }
}

void PortBridge::Unpublish() {
  DismissIf(published_, [](uint16_t) { return true; });
}

Task<> PortBridge::CarryInward(Socket client, uint16_t port) {
  ResetOnClose(client, true);
  const auto published = published_.find(port);
  if (published == published_.end()) co_return;
  const Endpoint endpoint = ToEndpoint(published->second.servers.front().loopback, port);
  Socket server =
      ToSocket(services_.executor(), inside_.OpenSocket(endpoint.protocol().family(), SOCK_STREAM));
  co_await ConnectTo(server, endpoint);
  co_await Splice(std::move(client), std::move(server));
}

bool PortBridge::NeedsPolling() const {
  const NetworkPolicy& network = egress_.spec().policy->network;
  const bool publishes = network.publish_auto || !network.publish.empty();
  return network.local || !published_.empty() || (publishes && !reported_);
}

void PortBridge::PollIfNeeded() {
  if (NeedsPolling() && !std::exchange(polling_, true)) services_.Spawn(Poll());
}

Task<> PortBridge::Poll() {
  while (NeedsPolling()) {
    co_await Sleep(kPortPollPeriod);
    Publish();
    if (egress_.spec().policy->network.local) Forward();
  }
  polling_ = false;
}

}  // namespace agentjail::net
