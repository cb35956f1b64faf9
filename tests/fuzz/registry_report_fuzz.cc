#include <cstdlib>

#include "policy/network/host_pattern.h"
#include "policy/network/registry_report.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  agentjail::RegistryReport report;
  agentjail::ReadRegistryOutput(input, report);
  agentjail::ReadNpmrc(input, report);
  agentjail::ReadNpmrc("registry=https://" + input, report);
  // A registry opens one port of one host.
  for (const std::string& host : report.hosts) {
    const auto pattern = agentjail::TryParseHostPattern(host);
    if (!pattern || pattern->wildcard || !pattern->port) std::abort();
  }
  return 0;
}
