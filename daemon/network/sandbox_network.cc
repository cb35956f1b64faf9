#include "daemon/network/sandbox_network.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/supervision.h"
#include "daemon/network/connect_proxy.h"
#include "daemon/network/listen_reports.h"
#include "daemon/network/plan.h"
#include "daemon/network/redirect.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/resolver_files.h"

namespace agentjail::net {
namespace {

constexpr auto kDrainLimit = std::chrono::seconds(5);
constexpr auto kHeaderLimit = std::chrono::seconds(10);
constexpr uint16_t kNamePort = 53;
constexpr size_t kMaxHostsFileBytes = 16 << 20;

Task<> ReadRelayHeader(Socket& client, RelayHeader& header) {
  const std::string bytes = co_await Receive(client, sizeof header);
  std::memcpy(&header, bytes.data(), sizeof header);
}

// Without mounts a sandbox reads the machine's own hosts file, and never asks for those names.
std::optional<std::string> AllowedNameOf(const Spec& spec, const Address& address, uint16_t port) {
  const std::string table = ReadFile("/etc/hosts", kMaxHostsFileBytes).value_or("");
  for (std::string& name : NamesInHostsFile(table, address)) {
    if (JudgeHost(spec, name, port).allowed) return std::move(name);
  }
  return std::nullopt;
}

UniqueFd TakeDescriptor(Descriptors& descriptors, const char* name) {
  auto node = descriptors.extract(name);
  return node ? std::move(node.mapped()) : UniqueFd();
}

}  // namespace

SandboxNetwork::SandboxNetwork(const Executor& executor, const std::shared_ptr<const Spec>& spec,
                               Parts parts)
    : parts_(std::move(parts)),
      services_(std::make_shared<Scope>(executor)),
      egress_(std::make_shared<Egress>(executor, spec, parts_.audit, parts_.approvals)),
      acceptor_(*services_, *egress_),
      names_(*services_, *egress_, parts_.scratch_directory, parts_.resumed),
      relay_(*egress_, parts_.interceptor.get()),
      ports_(*services_, *egress_, acceptor_, relay_, inside_) {}

SandboxNetwork::~SandboxNetwork() { egress_->scope().Close(); }

void SandboxNetwork::Start(const std::shared_ptr<const Spec>& spec, Descriptors descriptors) {
  services_->SetOwner(weak_from_this());
  egress_->scope().SetOwner(weak_from_this());
  if (parts_.interceptor) parts_.interceptor->Configure(spec, egress_);

  UniqueFd user = TakeDescriptor(descriptors, kUserNamespace);
  UniqueFd network = TakeDescriptor(descriptors, kNetworkNamespace);
  bridges_ports_ = spec->private_network && user && network;
  if (bridges_ports_) inside_ = Namespace(std::move(user), std::move(network));
  if (UniqueFd reports = TakeDescriptor(descriptors, kSeccompNotifications)) {
    ports_.RelyOnReports();
    services_->Spawn(ServeListenReports(std::move(reports), [this] {
      if (bridges_ports_) ports_.Publish();
    }));
  }
  // Without the namespace, a listener meant for inside would open on the host.
  if (parts_.resumed && bridges_ports_ == IsRelayed(*spec)) ReopenMissing(descriptors);
  for (auto& [name, listener] : descriptors) ServeListener(name, std::move(listener));
  if (!bridges_ports_) return;
  RedirectIpv6IfNeeded();
  ports_.Forward();
  if (parts_.resumed) ports_.Publish();
}

void SandboxNetwork::ReopenMissing(Descriptors& descriptors) {
  for (const Listener& listener : egress_->spec().listeners) {
    const auto address = Address::Parse(listener.address);
    // Those that follow the policy are opened as they are when it changes.
    const bool follows_policy =
        listener.name.starts_with(kHostPortPrefix) || listener.name == kIpv6RelayListener;
    if (!address || follows_policy || descriptors.contains(listener.name)) continue;
    const int type = listener.kind == Listener::Kind::kUdp ? SOCK_DGRAM : SOCK_STREAM;
    try {
      descriptors.emplace(listener.name, inside_.Listen(*address, listener.port, type));
    } catch (const std::system_error& error) {
      egress_->journal().Refused(kUnreachableRule, listener.name, error.what());
    }
  }
}

void SandboxNetwork::ServeListener(const std::string& name, UniqueFd listener) {
  if (name == kDnsListener) {
    services_->Spawn(names_.ServeDatagrams(std::move(listener)));
  } else if (name == kRelayListener || name == kIpv6RelayListener) {
    (name == kRelayListener ? redirects_ipv4_ : redirects_ipv6_) = true;
    acceptor_.Serve(std::move(listener),
                    [this](Socket client) { return ServeRedirected(std::move(client)); });
  } else if (name == kSupervisorListener) {
    acceptor_.Serve(std::move(listener),
                    [this](Socket client) { return ServeSupervised(std::move(client)); });
  } else if (name.starts_with(kHostPortPrefix)) {
    ports_.AdoptForwarded(std::move(listener));
  } else if (name == kProxyListener ||
             (name.starts_with(kInterceptorPrefix) && parts_.interceptor)) {
    acceptor_.Serve(std::move(listener),
                    [this, name](Socket client) { return ServeNamed(name, std::move(client)); });
  }
}

Task<> SandboxNetwork::ServeNamed(std::string name, Socket client) {
  if (name != kProxyListener) {
    co_await parts_.interceptor->ServeListener(name, std::move(client));
    co_return;
  }
  const std::string login = egress_->spec().proxy_only ? ProxyLogin(parts_.loopback_key) : "";
  co_await ServeProxyClient(std::move(client), *egress_, relay_, login);
}

Task<> SandboxNetwork::ServeRedirected(Socket client) {
  const Endpoint original = OriginalDestination(client);
  if (original == client.local_endpoint()) {
    co_await names_.ServeStream(std::move(client));
    co_return;
  }
  co_await Forward(std::move(client), AddressOf(original), original.port());
}

// The relay's port is on the host's loopback, where anyone may try it.
Task<> SandboxNetwork::ServeSupervised(Socket client) {
  RelayHeader header{};
  const bool arrived =
      co_await egress_->scope().Within(kHeaderLimit, ReadRelayHeader(client, header));
  const std::string& key = parts_.loopback_key;
  if (!arrived || CRYPTO_memcmp(key.data(), header.key.data(), header.key.size()) != 0) co_return;

  const Address address(header.address);
  const std::vector<Listener>& listeners = egress_->spec().listeners;
  const auto ours = std::ranges::find(listeners, header.port, &Listener::port);
  if (header.port == kNamePort) {
    co_await names_.ServeStream(std::move(client));
  } else if (header.port != 0 && ours != listeners.end() &&
             address.Classify() == AddressClass::kLoopback) {
    co_await ServeNamed(ours->name, std::move(client));
  } else {
    co_await Forward(std::move(client), address, header.port);
  }
}

Task<> SandboxNetwork::Forward(Socket client, Address address, uint16_t port) {
  Destination destination{address.ToString(), port};
  if (address == Loopback4() || address == Loopback6()) destination.host = "localhost";
  // An address that was never given out is judged as any other address is.
  if (std::optional<std::string> name = names_.NameOf(address)) {
    destination.host = std::move(*name);
  } else if (egress_->spec().supervised && address.Classify() != AddressClass::kLoopback) {
    destination.host = AllowedNameOf(egress_->spec(), address, port).value_or(destination.host);
  }
  co_await relay_.Serve(std::move(client), destination);
}

void SandboxNetwork::RedirectIpv6IfNeeded() {
  if (!redirects_ipv4_ || redirects_ipv6_ || !MayUseIpv6Addresses(egress_->spec())) return;
  try {
    ServeListener(kIpv6RelayListener, inside_.Listen(Loopback6(), kRelayPort, SOCK_STREAM));
    for (const NetlinkBatch& batch : RedirectIpv6()) inside_.Send(batch);
  } catch (const std::system_error& error) {
    egress_->journal().Refused(kUnreachableRule, "IPv6 addresses", error.what());
  }
}

void SandboxNetwork::Update(const std::shared_ptr<const Spec>& spec) {
  if (stopped_) return;
  egress_->SetSpec(spec);
  if (parts_.interceptor) parts_.interceptor->Configure(spec, egress_);
  if (!bridges_ports_) return;
  RedirectIpv6IfNeeded();
  ports_.Publish();
  ports_.Forward();
}

void SandboxNetwork::StopServices() {
  if (std::exchange(stopped_, true)) return;
  services_->Close();
  ports_.Unpublish();
  names_.StopSaving();
  if (parts_.interceptor) parts_.interceptor->Close();
  egress_->journal().Flush();
}

void SandboxNetwork::Drain() {
  StopServices();
  egress_->scope().CloseAfter(kDrainLimit);
}

void SandboxNetwork::Close() {
  StopServices();
  egress_->scope().Close();
}

}  // namespace agentjail::net
