
#include <cstdint>
#include <cstdlib>

#include "policy/files/ignore_rules.h"

// The first line is a path, and all of the input is the patterns.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  const std::string path = text.substr(0, text.find('\n'));
  agentjail::IgnoreRules(text).Ignores(path, size % 2 == 0);
  if (agentjail::IgnoreRules(text + "\n!*").Ignores(path, true) != false) std::abort();
  return 0;
}
