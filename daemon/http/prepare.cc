#include "daemon/http/prepare.h"

#include <algorithm>

#include "base/browser.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/interception.h"
#include "daemon/http/tls/authority.h"
#include "daemon/http/tls/trust.h"
#include "daemon/network/loopback.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

// Above the range from which Linux picks ports, in a namespace that is still empty.
constexpr uint16_t kGatewayPort = 61440;
constexpr char kLoopback[] = "127.0.0.1";

std::optional<Gateway> PrepareGateway(Preparation& preparation) {
  Spec& spec = preparation.spec;
  Provider& provider = spec.provider;
  if (provider.base_url.empty() || !spec.policy->network.capture_gateway) return std::nullopt;
  auto upstream = ParseUrl(Trim(provider.base_url));
  if (!upstream || !upstream->userinfo.empty() ||
      upstream->target.find_first_of("?#") != std::string::npos) {
    throw UserError(provider.base_url_variable + " is \"" + Printable(Redact(provider.base_url)) +
                    "\"; write an http or https URL with no login or query, or pass "
                    "--no-provider-gateway");
  }
  // Agents behave differently under a base URL that is not their provider's, so they get the
  // gateway's only in place of the user's own. A running sandbox keeps what it was given.
  const bool has_gateway = preparation.resumed && preparation.descriptors != nullptr &&
                           preparation.descriptors->contains(kGatewayListener);
  if (!has_gateway && (!provider.base_url_is_custom || provider.base_url_is_fixed)) {
    provider.intercepted = true;
    return std::nullopt;
  }
  while (upstream->target.ends_with('/')) upstream->target.pop_back();
  const std::string prefix = "/" + ToHex(DeriveSecret(preparation.seed, "gateway").substr(0, 12));
  const uint16_t port = AddLoopbackListener(preparation, kGatewayListener, kGatewayPort);
  provider.gateway_url = "http://" + FormatHostPort(kLoopback, port) + prefix + upstream->target;
  spec.environment[provider.base_url_variable] = provider.gateway_url;
  if (provider.base_url_is_custom) {
    spec.environment["AGENTJAIL_ORIGINAL_" + provider.base_url_variable] = provider.base_url;
  }
  return Gateway{std::move(*upstream), prefix};
}

void PrepareBrowser(Spec& spec) {
  spec.environment["BROWSER"] = JoinPath(spec.program_directory, "agentjail-browser");
  spec.listeners.push_back({.name = kBrowserListener, .address = kLoopback, .port = kBrowserPort});
}

void WarnOfPassthrough(Spec& spec, const Credentials& credentials) {
  for (const Entry& entry : spec.policy->network.tunnel_passthrough) {
    const auto pattern = TryParseHostPattern(entry.value);
    for (const Credential& credential : credentials) {
      const auto covered = [&](const HostPattern& host) {
        return pattern && pattern->Matches(host.host) &&
               !IsInterceptedProvider(spec, host.host, host.port.value_or(443));
      };
      if (credential.fetch || std::ranges::none_of(credential.hosts, covered)) continue;
      spec.notices.push_back(credential.name + " stays a placeholder on connections to " +
                             entry.value + ", which is in network.tunnel_passthrough");
    }
  }
}

bool NeedsAuthority(const NetworkPolicy& network, const Credentials& credentials) {
  return (network.tunnel && network.tunnel_mitm) || !network.rules.empty() ||
         std::ranges::any_of(credentials, [](const Credential& one) { return !one.plain_http; });
}

bool DecryptsOnlyTheModel(const Spec& spec, const Credentials& credentials) {
  const NetworkPolicy& network = spec.policy->network;
  const auto is_model = [&](const HostPattern& host) {
    return IsInterceptedProvider(spec, host.host, host.port.value_or(443));
  };
  return network.ca_file.empty() && !NeedsAuthority(network, {}) &&
         std::ranges::all_of(credentials, [&](const Credential& credential) {
           return std::ranges::all_of(credential.hosts, is_model);
         });
}

void PrepareTls(Preparation& preparation, Interception& plan) {
  Spec& spec = preparation.spec;
  const NetworkPolicy& network = spec.policy->network;
  plan.trusted = spec.provider.intercepted || NeedsAuthority(network, plan.credentials);
  const bool more_trust = plan.trusted || !network.ca_file.empty();
  if (!more_trust && !(plan.gateway && plan.gateway->upstream.tls)) return;
  plan.roots = std::make_shared<const Roots>(ReadRoots(spec, preparation.host));
  if (!more_trust) return;
  InstallTrust(spec, preparation.host, *plan.roots,
               plan.trusted ? Authority(preparation.seed).CertificateDer() : "",
               DecryptsOnlyTheModel(spec, plan.credentials));
}

void WarnOfNoRelay(Spec& spec) {
  const Policy& policy = *spec.policy;
  if (spec.tier == Tier::kNone && !policy.network.tunnel) return;  // That has its own warning.
  if (policy.network.tunnel || !policy.network.rules.empty() || policy.credentials.git ||
      policy.credentials.gh || !policy.credentials.bindings.empty()) {
    spec.notices.emplace_back(
        "this launch has no network of its own, so the tunnel, network.rules and the credential "
        "broker are off");
  }
}

}  // namespace

std::shared_ptr<Interceptor> PrepareHttp(Preparation& preparation) {
  Spec& spec = preparation.spec;
  if (spec.tier != Tier::kNone) ShareSshAgent(preparation);
  if (!IsRelayed(spec)) {
    WarnOfNoRelay(spec);
    return nullptr;
  }
  Interception plan{.seed = preparation.seed, .gateway = PrepareGateway(preparation)};
  if (!spec.proxy_only) PrepareBrowser(spec);  // Its port is fixed.
  // Of two that set one variable the later wins, so what the user bound comes after gh.
  BrokerRegistries(preparation, plan.credentials);
  BrokerGit(preparation, plan.credentials);
  BrokerGh(preparation, plan.credentials);
  BrokerBindings(preparation, plan.credentials);
  BrokerProviderKeys(preparation, plan.credentials);
  BrokerKeyringLogin(preparation, plan.credentials);
  WarnOfPassthrough(spec, plan.credentials);
  PrepareTls(preparation, plan);
  return MakeInterceptor(std::move(plan), preparation.host, preparation.audit);
}

}  // namespace agentjail
