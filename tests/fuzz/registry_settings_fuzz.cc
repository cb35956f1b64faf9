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
  agentjail::BrokerYarn(std::string(input), {}, credentials);
  return 0;
}
