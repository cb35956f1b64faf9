#pragma once

#include <set>
#include <string>
#include <string_view>

namespace agentjail {

// What package managers say about their registries.
struct RegistryReport {
  std::set<std::string> hosts;  // As host:port.
  std::set<std::string> files;  // The configuration files that they name.
};

// Adds the default and per-scope registries in `output`, which is from `config list --json` or
// yarn's `config get`. Whatever is not understood is skipped.
void ReadRegistryOutput(std::string_view output, RegistryReport& report);

// The same for the text of an .npmrc, without its variables expanded.
void ReadNpmrc(std::string_view text, RegistryReport& report);

}  // namespace agentjail
