#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

// Keeps empty pieces. The views point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(std::span<const std::string> pieces, std::string_view separator);
std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);
std::string ToHex(std::string_view bytes);

// Matches `*`, `?` and `[...]`. No wildcard matches `separator`; pass '\0' for none.
bool GlobMatch(std::string_view pattern, std::string_view text, char separator = '\0');

// Quotes a word for a POSIX shell, if it needs that.
std::string ShellQuote(std::string_view word);
std::string ShellJoin(std::span<const std::string> words);

// One line that cannot drive a terminal: control characters, direction overrides and invalid
// UTF-8 become visible escapes.
std::string Printable(std::string_view text);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ToValidUtf8(std::string_view text);

}  // namespace agentjail
