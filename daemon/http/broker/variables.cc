// Credentials that a program reads from its environment.
#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"
#include "policy/secrets/environment.h"

namespace agentjail {
namespace {

// Empty if the binding's secret is not in a file.
std::string SourceFile(const Spec& spec, const CredentialBinding& binding) {
  if (!binding.source.starts_with("file:")) return {};
  return NormalizePath(JoinPath(spec.home, ExpandHome(binding.source.substr(5), spec.home)));
}

std::string SecretOfBinding(const Spec& spec, const Host& host, const CredentialBinding& binding) {
  const std::string& source = binding.source;
  if (source.empty() || source == "env") {
    return std::string(Lookup(spec.launch_environment, binding.env_var));
  }
  if (source.starts_with("env:")) {
    return std::string(Lookup(spec.launch_environment, source.substr(4)));
  }
  if (const std::string path = SourceFile(spec, binding); !path.empty()) {
    return ReadSettingsFile(host, path).value_or("");
  }
  throw UserError("the credential " + binding.env_var + " has the source \"" + source +
                  "\"; write env:NAME or file:PATH, or leave it out");
}

// The secret may also be in the environment under a name that does not look secret.
void RemoveCopies(Spec& spec, std::string_view secret) {
  constexpr size_t kShortestUnique = 16;
  if (secret.size() < kShortestUnique) return;
  std::erase_if(spec.environment, [&](const auto& variable) {
    const auto& [name, value] = variable;
    if (value.find(secret) == value.npos || IsPassedThrough(spec.policy->secrets, name))
      return false;
    if (std::ranges::count(spec.provider.key_variables, name) > 0) return false;
    spec.notices.push_back("removed from the environment as a copy of a credential: " + name);
    return true;
  });
}

// Claude Code knows a key that the user approved or rejected by its last 20 characters, which it
// keeps in a file that the sandbox reads anyway. Returns those if they are there.
std::string RememberedEnding(const Spec& spec, const Host& host, std::string_view secret) {
  constexpr size_t kRemembered = 20;
  std::string ending(secret.substr(secret.size() - std::min(secret.size(), kRemembered)));
  const std::string_view moved = Lookup(spec.launch_environment, "CLAUDE_CONFIG_DIR");
  const std::string path = JoinPath(JoinPath(spec.home, moved), ".claude.json");
  const std::string config = ReadSettingsFile(host, NormalizePath(path)).value_or("");
  const size_t start = config.find("\"customApiKeyResponses\"");
  const size_t at = config.find('"' + ending + '"', start);
  return at < config.find('}', start) ? ending : "";
}

// Only the hosts that take the key are decrypted, not those of a login.
std::vector<std::string> ApiHosts(const Provider& provider, std::string_view variable) {
  if (variable.starts_with("ANTHROPIC_") || variable.starts_with("CLAUDE_")) {
    return {"api.anthropic.com"};
  }
  if (variable == "OPENAI_API_KEY" || variable == "CODEX_API_KEY") return {"api.openai.com"};
  return provider.hosts;
}

}  // namespace

void BrokerBindings(Preparation& preparation, Credentials& credentials) {
  Spec& spec = preparation.spec;
  const size_t first = credentials.size();
  for (const CredentialBinding& binding : spec.policy->credentials.bindings) {
    const std::string secret(Trim(SecretOfBinding(spec, preparation.host, binding)));
    const std::string file = SourceFile(spec, binding);
    if (secret.empty()) {
      if (binding.source.empty()) continue;  // A variable that is set only now and then.
      spec.notices.push_back("the credential " + binding.env_var + " is not set: its source " +
                             (file.empty() ? binding.source : file) + " is absent or empty");
      continue;
    }
    if (!file.empty()) {
      spec.requested_paths.push_back({.path = file,
                                      .access = Access::kNone,
                                      .path_class = PathClass::kSecret,
                                      .source = "credentials.bindings",
                                      .limit_only = true});
    }
    Credential credential{.name = binding.env_var,
                          .placeholder = MakePlaceholder(binding.env_var, secret),
                          .login = {.secret = secret},
                          .methods = binding.allowed_methods,
                          .paths = binding.allowed_paths,
                          .header = ToLower(binding.injection_header),
                          .scheme = binding.injection_scheme};
    for (const std::string& host : binding.allowed_hosts) {
      credential.hosts.push_back(ParseHostPattern(host));
    }
    if (credential.hosts.empty()) {
      spec.notices.push_back("the credential " + binding.env_var +
                             " works nowhere: list its hosts under allowed_hosts");
    }
    if (binding.source.starts_with("env:")) spec.environment.erase(binding.source.substr(4));
    credentials.push_back(std::move(credential));
  }
  const auto added = std::span(credentials).subspan(first);
  for (const Credential& one : added) spec.environment[one.name] = one.placeholder;
  for (const Credential& one : added) RemoveCopies(spec, one.login.secret);
}

void SendToBaseUrl(const Provider& provider, Credential& credential) {
  const auto base = ParseUrl(provider.base_url);
  if (!base) return;
  credential.hosts = {{.host = base->host, .port = base->port}};
  credential.plain_http = !base->tls;
}

void BrokerProviderKeys(Preparation& preparation, Credentials& credentials) {
  Spec& spec = preparation.spec;
  for (const std::string& name : spec.provider.key_variables) {
    const std::string secret(Trim(Lookup(spec.launch_environment, name)));
    if (secret.empty() || IsPassedThrough(spec.policy->secrets, name)) continue;
    Credential credential{.origin = Credential::Origin::kProvider,
                          .name = name,
                          .placeholder = MakePlaceholder(name, secret),
                          .login = {.secret = secret}};
    const auto bound = std::ranges::find(credentials, name, &Credential::name);
    if (bound != credentials.end()) {
      credential.placeholder = bound->placeholder;
      credential.login = bound->login;
    } else if (name == "ANTHROPIC_API_KEY") {
      const std::string ending = RememberedEnding(spec, preparation.host, secret);
      if (ending == secret) continue;  // All of it is in that file.
      credential.placeholder += ending;
    }
    if (name.find("GITHUB") == name.npos) SendToBaseUrl(spec.provider, credential);
    // The agent may learn a fixed base URL from the provider itself.
    if (credential.hosts.empty() || (spec.provider.base_url_is_fixed && !credential.plain_http)) {
      for (const std::string& host : ApiHosts(spec.provider, name)) {
        if (auto pattern = TryParseHostPattern(host)) credential.hosts.push_back(*pattern);
      }
    }
    spec.environment[name] = credential.placeholder;
    RemoveCopies(spec, secret);
    credentials.push_back(std::move(credential));
  }
}

}  // namespace agentjail
