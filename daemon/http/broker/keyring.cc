// An agent's login that lies in the desktop's keyring, which is closed to the sandbox.
#include "daemon/http/broker/keyring.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"
#include "policy/agents/settings.h"

namespace agentjail {
namespace {

// What the sandbox was given, for a restarted daemon, which must not wait for the keyring.
constexpr char kPlaceholderFile[] = "keyring-placeholder.v1";

}  // namespace

std::string ReadKeyringLogin(const Spec& spec, const Host& host) {
  const std::optional<KeyringLogin>& login = spec.provider.keyring;
  if (!login) return {};
  std::string item(Trim(ReadKeyringItem(spec, host, *login)));
  if (login->member.empty()) return item;
  return agents::TextAt(nlohmann::json::parse(item, nullptr, /*allow_exceptions=*/false),
                        login->member);
}

void BrokerKeyringLogin(Preparation& preparation, Credentials& credentials) {
  Spec& spec = preparation.spec;
  if (!spec.provider.keyring || preparation.describe_only) return;
  const KeyringLogin& login = *spec.provider.keyring;
  if (std::ranges::count(credentials, login.variable, &Credential::name) > 0) return;

  Credential credential{.origin = Credential::Origin::kProvider, .name = login.variable};
  for (const std::string& host : login.hosts) {
    if (auto pattern = TryParseHostPattern(host)) credential.hosts.push_back(*pattern);
  }
  if (login.hosts.empty()) SendToBaseUrl(spec.provider, credential);

  const std::string record = JoinPath(preparation.scratch_directory, kPlaceholderFile);
  if (preparation.resumed) {
    credential.placeholder = ReadFile(record, 4096).value_or("");
    if (credential.placeholder.empty()) return;
    credential.problem = "it has left your keyring; log in again outside the sandbox";
    credential.fetch = [&host = preparation.host](const Spec& live) {
      return Login{.secret = ReadKeyringLogin(live, host)};
    };
  } else {
    try {
      credential.login.secret = ReadKeyringLogin(spec, preparation.host);
    } catch (const UserError& error) {
      spec.notices.push_back(spec.agent + " starts without its login: " + error.what());
    }
    if (credential.login.secret.empty()) return;
    credential.placeholder = MakePlaceholder(login.variable, credential.login.secret);
    MakeDirectories(preparation.scratch_directory);
    WriteFileAtomically(record, credential.placeholder);
  }
  spec.environment[login.variable] = credential.placeholder;
  for (const auto& [name, value] : login.settings) spec.environment[name] = value;
  credentials.push_back(std::move(credential));
}

}  // namespace agentjail
