#include "client/ctl/pod/scrollback.h"

#include "base/text.h"

namespace agentjail::pod {
namespace {

constexpr size_t kKeptOutputBytes = 64 << 10;
constexpr size_t kMaxModeDigits = 4;
constexpr std::string_view kModeStart = "\033[?";

}  // namespace

void Scrollback::Add(std::string_view output) {
  kept_ += output;
  if (kept_.size() < 2 * kKeptOutputBytes) return;
  // It is cut before an escape or a new line, not within one.
  const size_t earliest = kept_.size() - kKeptOutputBytes;
  const size_t boundary = kept_.find_first_of("\033\n", earliest);
  const size_t cut = boundary == kept_.npos ? earliest : boundary;
  NoteModes(std::string_view(kept_).substr(0, cut));
  kept_.erase(0, cut);
}

void Scrollback::NoteModes(std::string_view forgotten) {
  for (size_t start = 0; (start = forgotten.find(kModeStart, start)) != forgotten.npos;) {
    start += kModeStart.size();
    const size_t end = forgotten.find_first_not_of("0123456789;", start);
    if (end == forgotten.npos || (forgotten[end] != 'h' && forgotten[end] != 'l')) continue;
    for (const std::string_view mode : Split(forgotten.substr(start, end - start), ';')) {
      if (mode.size() <= kMaxModeDigits) modes_[std::string(mode)] = forgotten[end];
    }
  }
}

std::string Scrollback::Replay() const {
  std::string replay;
  for (const auto& [mode, state] : modes_) replay.append(kModeStart).append(mode) += state;
  return replay + kept_;
}

}  // namespace agentjail::pod
