#include "base/percent.h"

#include <cctype>
#include <charconv>

namespace agentjail {
namespace {

void AppendPercentEncoded(std::string& text, unsigned char byte, bool is_plain) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  if (is_plain) {
    text += static_cast<char>(byte);
  } else {
    text += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
  }
}

}  // namespace

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

std::string PercentEncode(std::string_view text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    AppendPercentEncoded(encoded, byte, std::isalnum(byte) != 0);
  }
  return encoded;
}

std::string EncodeGrpcMessage(std::string_view text) {
  std::string encoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const unsigned char byte = text[i];
    // HTTP/2 forbids a space at either end of a value.
    const bool inner_space = byte == ' ' && i > 0 && i + 1 < text.size();
    AppendPercentEncoded(encoded, byte, inner_space || (byte > ' ' && byte <= '~' && byte != '%'));
  }
  return encoded;
}

}  // namespace agentjail
