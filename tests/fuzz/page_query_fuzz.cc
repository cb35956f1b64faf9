#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "daemon/web/parameters.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const agentjail::web::Parameters parameters({reinterpret_cast<const char*>(data), size});
  for (const std::string& word : parameters.List("text", ' ')) {
    if (word.empty() || word.find(' ') != word.npos) std::abort();
  }
  try {
    if (parameters.Number("before") < 0) std::abort();
  } catch (const agentjail::UserError&) {
    return 0;
  }
  return 0;
}
