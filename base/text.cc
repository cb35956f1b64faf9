#include "base/text.h"

#include <algorithm>
#include <cctype>

namespace agentjail {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct CodePoint {
  char32_t value = 0;
  size_t length = 0;  // 0 for an invalid sequence.
};

CodePoint DecodeUtf8(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return {};
  char32_t value = lead & (0xffU >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return {};
    value = value << 6 | (text[i] & 0x3f);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xd800 && value <= 0xdfff;
  if (value < kSmallest[length] || value > 0x10ffff || surrogate) return {};
  return {value, length};
}

bool DisguisesText(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || (c >= 0x200b && c <= 0x200f) ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || c == 0xfeff;
}

// The length of the pattern's first element if it matches `c`, else 0.
size_t MatchOne(std::string_view pattern, char c) {
  if (pattern[0] == '?') return 1;
  if (pattern[0] == '\\' && pattern.size() > 1) return pattern[1] == c ? 2 : 0;
  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const size_t first = negated ? 2 : 1;
  const size_t close = pattern[0] == '[' ? pattern.find(']', first + 1) : kNowhere;
  if (close == kNowhere) return pattern[0] == c ? 1 : 0;
  bool found = false;
  for (size_t i = first; i < close; ++i) {
    const char low = pattern[i];
    if (i + 2 < close && pattern[i + 1] == '-') i += 2;
    found |= low <= c && c <= pattern[i];
  }
  return found != negated ? close + 1 : 0;
}

}  // namespace

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != kNowhere; text.remove_prefix(end + 1)) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

std::string Join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == kNowhere) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::string ToHex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) hex += {kDigits[byte >> 4], kDigits[byte & 0xf]};
  return hex;
}

bool GlobMatch(std::string_view pattern, std::string_view text, char separator) {
  size_t at = 0, after_star = kNowhere, star_end = 0;
  for (size_t i = 0; i < text.size();) {
    const bool is_separator = separator != '\0' && text[i] == separator;
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_end = i;
      continue;
    }
    size_t used = 0;
    if (at < pattern.size()) {
      used = is_separator ? pattern[at] == separator : MatchOne(pattern.substr(at), text[i]);
    }
    if (used != 0) {
      at += used;
      ++i;
    } else if (after_star != kNowhere && (separator == '\0' || text[star_end] != separator)) {
      at = after_star;
      i = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == kNowhere;
}

std::string ShellQuote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("@%+=:,./-_").find(c) != kNowhere;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\"'\"'") : std::string(1, c);
  return quoted + "'";
}

std::string ShellJoin(std::span<const std::string> words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const CodePoint point = DecodeUtf8(text);
    const std::string_view bytes = text.substr(0, std::max<size_t>(point.length, 1));
    if (bytes == "\n") {
      shown += "\\n";
    } else if (bytes == "\t") {
      shown += "\\t";
    } else if (point.length == 0 || DisguisesText(point.value)) {
      for (const char& byte : bytes) shown += "\\x" + ToHex({&byte, 1});
    } else {
      shown += bytes;
    }
    text.remove_prefix(bytes.size());
  }
  return shown;
}

std::string ToValidUtf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const size_t length = DecodeUtf8(text).length;
    valid += length == 0 ? "\xef\xbf\xbd" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return valid;
}

}  // namespace agentjail
