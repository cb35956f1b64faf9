#include "daemon/approvals/display.h"

#include <algorithm>

#include "base/text.h"

namespace agentjail {

// Beyond ASCII too many characters are blank, or look like a quote or another letter.
std::string DisplayWord(std::string_view word) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  if (std::ranges::all_of(word, is_plain)) return ShellQuote(word);
  std::string shown = "$'";
  for (const char& c : word) {
    if (c == '\\' || c == '\'') shown += '\\';
    if (is_plain(c)) {
      shown += c;
    } else {
      shown += c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\x" + ToHex({&c, 1});
    }
  }
  return shown + "'";
}

std::string DisplayCommand(std::span<const std::string> argv) {
  std::vector<std::string> words(argv.size());
  std::ranges::transform(argv, words.begin(), DisplayWord);
  return Join(words, " ");
}

}  // namespace agentjail
