#include <cstdint>
#include <cstdlib>

#include "policy/files/git_config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const agentjail::GitSetting& setting :
       agentjail::ParseGitConfig({reinterpret_cast<const char*>(data), size})) {
    if (setting.value.size() > size) std::abort();
  }
  return 0;
}
