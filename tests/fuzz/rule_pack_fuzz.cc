// A user's rule pack either loads or gets a message that names its file.
#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "policy/rules/rule_set.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const agentjail::PackText packs[] = {{"mine.yaml", std::string(data, data + size)}};
  try {
    agentjail::LoadRuleSet(packs);
  } catch (const agentjail::UserError& error) {
    if (std::string_view(error.what()).find("mine.yaml") == std::string_view::npos) std::abort();
  }
  return 0;
}
