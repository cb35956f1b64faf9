#include "daemon/http/broker/broker.h"

#include <algorithm>

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"
#include "daemon/http/request_rules.h"
#include "policy/network/judge_host.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

using Origin = Credential::Origin;

constexpr std::string_view kTokenPrefixes[] = {"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-",
                                               "ghp_",          "gho_",          "ghu_",    "ghs_",
                                               "github_pat_",   "glpat-"};

bool MayCarry(const Credential& credential, const Header& header) {
  if (header.name.starts_with(':') || header.Is("host")) return false;
  if (!credential.header.empty()) return header.Is(credential.header);
  return credential.origin == Origin::kBinding || IsSecretKey(header.name);
}

// "user:password", if the header holds Basic authentication.
std::optional<std::string> BasicPair(std::string_view value) {
  if (ToLower(value.substr(0, 6)) != "basic ") return std::nullopt;
  return DecodeBase64(Trim(value.substr(6)));
}

bool Carries(const Credential& credential, const Header& header) {
  return MayCarry(credential, header) &&
         BasicPair(header.value).value_or(header.value).find(credential.placeholder) !=
             std::string::npos;
}

void PutIn(const Credential& credential, Header& header, Mask& mask) {
  const Login& login = credential.login;
  mask.Hide(login.secret);
  if (auto pair = BasicPair(header.value)) {
    ReplaceEach(*pair, credential.placeholder, login.secret);
    const std::string encoded = EncodeBase64(login.user.empty() ? *pair  //
                                                                : login.user + ":" + login.secret);
    mask.Hide(encoded);
    header.value = "Basic " + encoded;
  } else if (header.value == credential.placeholder && !credential.scheme.empty()) {
    header.value = credential.scheme + " " + login.secret;
  } else {
    ReplaceEach(header.value, credential.placeholder, login.secret);
  }
}

// A policy that changed after the launch may have taken the credential back.
bool IsStillGranted(const Credential& credential, const CredentialPolicy& policy) {
  switch (credential.origin) {
    case Origin::kGit:
      return policy.git;
    case Origin::kGh:
      return policy.gh;
    case Origin::kBinding:
      return std::ranges::find(policy.bindings, credential.name, &CredentialBinding::env_var) !=
             policy.bindings.end();
    default:
      return true;
  }
}

bool IsAudit(const Credential& credential, const Head& request) {
  const std::string_view path = PathOf(request.target);
  return credential.origin == Origin::kRegistry && request.method == "POST" && IsPlainPath(path) &&
         path.find("/-/npm/v1/security/") != path.npos;
}

std::string Objection(const Credential& credential, const Policy& policy, const Head& request) {
  if (!IsStillGranted(credential, policy.credentials)) return "is no longer granted by the policy";
  if (!IsWithin(credential.methods, credential.paths, request) && !IsAudit(credential, request)) {
    const std::string methods = Join(credential.methods, ", ");
    return "is only for " + (methods.empty() ? "requests" : methods) +
           (credential.paths.empty() ? "" : " under " + Join(credential.paths, ", ")) +
           "; credentials.bindings in the policy can grant more";
  }
  const std::string& secret = credential.login.secret;
  if (secret.empty()) return "is not available: " + credential.problem;
  if (std::ranges::any_of(secret, [](unsigned char c) { return c < ' '; })) {
    return "holds a control character, so it cannot go into a header";
  }
  return {};
}

}  // namespace

std::string MakePlaceholder(std::string_view name, std::string_view secret) {
  const auto* prefix = std::ranges::find_if(
      kTokenPrefixes, [&](std::string_view known) { return secret.starts_with(known); });
  return std::string(prefix == std::end(kTokenPrefixes) ? "" : *prefix) + "agentjail_placeholder_" +
         ToHex(Sha256Digest(name).substr(0, 10));
}

bool IsFor(const Credential& credential, const Peer& peer) {
  if (!peer.tls && !credential.plain_http) return false;
  return std::ranges::any_of(credential.hosts, [&](const HostPattern& pattern) {
    const bool same_machine = IsLoopbackHost(peer.host) && IsLoopbackHost(pattern.host);
    return pattern.Matches(same_machine ? pattern.host : peer.host, peer.port);
  });
}

Swap SwapCredentials(const std::vector<Credential>& credentials, const Policy& policy,
                     const Peer& peer, Head& request) {
  Swap swap;
  for (const Credential& credential : credentials) {
    if (!IsFor(credential, peer)) continue;
    for (Header& header : request.headers) {
      if (!Carries(credential, header)) continue;
      const std::string objection = Objection(credential, policy, request);
      if (!objection.empty()) {
        swap.refusal = {403, kCredentialRule, credential.name + " " + objection};
        return swap;
      }
      PutIn(credential, header, swap.mask);
      if (swap.names.empty() || swap.names.back() != credential.name) {
        swap.names.push_back(credential.name);
      }
    }
  }
  return swap;
}

}  // namespace agentjail
