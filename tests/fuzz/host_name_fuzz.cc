#include <arpa/inet.h>

#include <cstdlib>

#include "base/error.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail {
namespace {

void CheckHost(std::string_view text) {
  const auto host = NormalizeHost(text);
  if (!host) return;
  if (NormalizeHost(*host) != host) std::abort();
  // What the policy takes for a name, the C library must not take for an address.
  if (in_addr address{}; !Address::Parse(*host) && inet_aton(host->c_str(), &address) != 0) {
    std::abort();
  }
}

void CheckSettings(std::string_view text) {
  BypassesProxy(text, "10.0.0.1", 443);
  HostOfUrl(text);
  try {
    const std::string pattern = ParseHostPattern(text).ToString();
    if (!TryParseHostPattern(pattern)) std::abort();
  } catch (const UserError&) {
    if (TryParseHostPattern(text)) std::abort();
  }
  std::string shown;
  try {
    shown = ParseProxyUrl(text).ToString();
  } catch (const UserError&) {
    return;
  }
  if (ParseProxyUrl(shown).ToString() != shown) std::abort();
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  agentjail::CheckHost(input);
  agentjail::CheckSettings(input);
  return 0;
}
