// Any bytes as each agent's hook payload, with its patches and paths.
#include <cstdint>

#include "base/error.h"
#include "client/hook/tool_call.h"
#include "proto/tool.pb.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace hook = agentjail::hook;
  try {
    const hook::Json payload = hook::Json::Parse({reinterpret_cast<const char*>(data), size});
    payload.Abridged(20);
    for (const char* agent : {"claude", "codex", "copilot", "cursor", "gemini"}) {
      const hook::Adapter& adapter = hook::AdapterFor(agent);
      try {
        const hook::Event event = adapter.read(payload);
        agentjail::v1::ToolCall call;
        hook::DescribeCall(adapter, event, call);
        hook::RefusalLines(event, call);
      } catch (const agentjail::UserError&) {
      }
    }
  } catch (const agentjail::UserError&) {
  }
  return 0;
}
