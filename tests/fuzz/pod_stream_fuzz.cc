// What a remote session sends: frames in any pieces, and terminal output that is kept for later.
#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "client/ctl/pod/frames.h"
#include "client/ctl/pod/scrollback.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  agentjail::v1::PodFrame sent;
  sent.set_output(bytes);
  const std::string stream = agentjail::pod::EncodeFrame(sent) + bytes;
  agentjail::pod::FrameReader reader;
  size_t count = 0;
  try {
    for (size_t start = 0; start < stream.size(); start += 7) {
      reader.Add(std::string_view(stream).substr(start, 7));
      while (const auto frame = reader.Next()) {
        if (count++ == 0 && frame->output() != bytes) std::abort();
      }
    }
  } catch (const agentjail::UserError&) {
  }
  if (count == 0) std::abort();

  agentjail::pod::Scrollback scrollback;
  scrollback.Add(bytes + std::string(128 << 10, 'x'));
  if (scrollback.Replay().size() > (64 << 10) + 4 * size) std::abort();
  return 0;
}
