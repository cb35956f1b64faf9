// Sources: daemon/http/broker/maven_settings.cc daemon/http/broker/settings_files.cc
// daemon/http/broker/broker.cc daemon/http/broker/mask.cc daemon/http/message.cc
// daemon/http/request_rules.cc policy/network/judge_host.cc policy/network/host_pattern.cc
// policy/network/address.cc policy/secrets/names.cc policy/secrets/redact.cc base/text.cc
// base/environment.cc
#include <cstdint>

#include "daemon/http/broker/settings_files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  std::vector<agentjail::Credential> credentials;
  std::vector<agentjail::Url> servers = {{.host = "a"}};
  agentjail::BrokerNpmrc(input, {}, credentials);
  agentjail::BrokerUrls(input, credentials, servers);
  agentjail::BrokerNetrc(input, servers, credentials);
  agentjail::BrokerMaven(input, {}, credentials);
  agentjail::BrokerCargo(input, input, credentials);
  return 0;
}
