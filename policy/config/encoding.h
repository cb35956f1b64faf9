#pragma once

#include <string>
#include <string_view>

namespace agentjail {

// How a text file was saved, so that an edit can save it the same way.
struct Encoding {
  enum class Form { kUtf8, kUtf16Little, kUtf16Big };
  Form form = Form::kUtf8;
  bool byte_order_mark = false;
  std::string_view line_end = "\n";
};

struct DecodedText {
  std::string text;  // UTF-8, with "\n" between lines.
  Encoding encoding;
};

// Bytes that are not valid in the file's encoding stay invalid in `text`.
DecodedText Decode(std::string_view bytes);
std::string Encode(std::string_view text, const Encoding& encoding);

}  // namespace agentjail
