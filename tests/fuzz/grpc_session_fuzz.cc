#include <cstdlib>

#include "daemon/rpc/grpc_session.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using agentjail::GrpcAnswer;
  std::string_view input(reinterpret_cast<const char*>(data), size);
  std::atomic<size_t> held = 0;
  {
    agentjail::GrpcSession session(held);
    session.Receive("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    for (const size_t piece = 1 + size % 97; !input.empty() && session.IsOpen();) {
      session.Receive(input.substr(0, piece));
      input.remove_prefix(std::min(piece, input.size()));
      // One at a time, as the daemon does, so that frames also arrive while a call waits.
      if (const agentjail::GrpcCall* call = session.NextCall()) {
        const bool ok = call->message.size() % 2 == 0;
        session.Answer({ok ? GrpcAnswer::kOk : GrpcAnswer::kInternal, call->message});
      }
      session.TakeOutput();
      if (held > agentjail::kMaxHeldBytes + 2 * size) std::abort();
    }
  }
  if (held != 0) std::abort();
  return 0;
}
