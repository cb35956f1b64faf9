#include <cstdint>
#include <cstdlib>

#include "daemon/http/capture/body.h"
#include "daemon/http/capture/usage.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kLimit = 200;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  agentjail::ReadModelUsage(input, input, input);
  agentjail::Budget budget(kLimit);
  agentjail::CapturedBody body(budget, kLimit);
  body.Add(input);
  for (const char* encoding : {"", "gzip", "zstd"}) {
    if (body.Decode(encoding).text.size() > kLimit) std::abort();
  }
  return 0;
}
