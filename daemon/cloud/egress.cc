// A NetworkPolicy knows no names. It fences the pod in, and the pod's proxy does the rest.
#include <set>

#include "daemon/cloud/plan.h"
#include "policy/network/address.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail::cloud {

v1::Egress PlanEgress(const Spec& spec) {
  const NetworkPolicy& network = spec.policy->network;
  v1::Egress egress;
  egress.set_internet(network.outbound != NetworkPolicy::Outbound::kNone || spec.policy->monitor);
  egress.set_lan(network.local);
  std::set<uint32_t> ports = {22, 80, 443};
  const auto open = [&](const std::string& host, std::optional<uint16_t> port) {
    if (IsLoopbackHost(host)) return;
    if (Address::Parse(host)) {
      v1::Egress::Endpoint& endpoint = *egress.add_endpoints();
      endpoint.set_address(host);
      endpoint.set_port(port.value_or(0));
    } else {
      egress.set_internet(true);
      if (port) ports.insert(*port);
    }
  };

  for (const Entries& entries : {network.extra_hosts, network.allowed_hosts.value_or(Entries())}) {
    for (const Entry& entry : entries) {
      const auto pattern = TryParseHostPattern(entry.value);
      if (!pattern) continue;
      const std::string sample = (pattern->wildcard ? "any." : "") + pattern->host;
      if (JudgeHost(spec, sample, pattern->port).allowed) open(pattern->host, pattern->port);
    }
  }
  const auto provider = HostOfUrl(spec.provider.base_url);
  if (provider && JudgeChosenHost(spec, provider->host, provider->port.value_or(443)).allowed) {
    open(provider->host, provider->port);
  }
  if (!network.proxy.value_or("").empty()) {
    const Proxy proxy = ParseProxyUrl(*network.proxy);
    open(proxy.host, proxy.port);
  }
  if (network.outbound != NetworkPolicy::Outbound::kOpen && !spec.policy->monitor) {
    egress.mutable_ports()->Add(ports.begin(), ports.end());
  }
  return egress;
}

}  // namespace agentjail::cloud
