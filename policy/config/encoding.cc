#include "policy/config/encoding.h"

#include <array>
#include <bit>
#include <cstdint>

namespace agentjail {
namespace {

using Form = Encoding::Form;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// As YAML detects it: by the mark, or by the zero half of a first ASCII character.
Form DetectForm(std::string_view bytes) {
  if (bytes.size() < 2) return Form::kUtf8;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return Form::kUtf16Little;
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return Form::kUtf16Big;
  return Form::kUtf8;
}

void AppendUtf8(std::string& text, uint32_t code) {
  constexpr std::array<uint32_t, 4> kLeads = {0x00, 0xC0, 0xE0, 0xF0};
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[tail] | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

std::string FromUtf16(std::string_view bytes, Form form) {
  const size_t high = form == Form::kUtf16Little ? 1 : 0;
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + high]) << 8 | static_cast<uint8_t>(bytes[at + 1 - high]);
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    AppendUtf8(text, code);
  }
  if (bytes.size() % 2 != 0) text += '\xFF';
  return text;
}

std::string ToUtf16(std::string_view text, Form form) {
  std::string bytes;
  const auto append = [&](uint32_t unit) {
    const bool little = form == Form::kUtf16Little;
    bytes += static_cast<char>(little ? unit : unit >> 8);
    bytes += static_cast<char>(little ? unit >> 8 : unit);
  };
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    uint32_t code = lead & (0x7F >> length);
    for (int i = 1; i < length && at < text.size(); ++i) code = code << 6 | (text[at++] & 0x3F);
    if (code >= 0x10000) append(0xD800 | (code - 0x10000) >> 10);
    append(code >= 0x10000 ? 0xDC00 | (code & 0x3FF) : code);
  }
  return bytes;
}

}  // namespace

DecodedText Decode(std::string_view bytes) {
  DecodedText result{.encoding = {.form = DetectForm(bytes)}};
  Encoding& encoding = result.encoding;
  std::string raw =
      encoding.form == Form::kUtf8 ? std::string(bytes) : FromUtf16(bytes, encoding.form);
  while (raw.starts_with(kByteOrderMark)) {
    encoding.byte_order_mark = true;
    raw.erase(0, kByteOrderMark.size());
  }
  for (size_t at = 0; at < raw.size(); ++at) {
    if (raw[at] != '\r') {
      result.text += raw[at];
      continue;
    }
    const bool pair = raw[at + 1] == '\n';
    encoding.line_end = pair ? "\r\n" : "\r";
    if (!pair) result.text += '\n';
  }
  return result;
}

std::string Encode(std::string_view text, const Encoding& encoding) {
  std::string raw(encoding.byte_order_mark ? kByteOrderMark : "");
  for (const char c : text) raw += c == '\n' ? encoding.line_end : std::string_view(&c, 1);
  return encoding.form == Form::kUtf8 ? raw : ToUtf16(raw, encoding.form);
}

}  // namespace agentjail
