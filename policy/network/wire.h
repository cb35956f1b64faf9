#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace agentjail {

// Reads big-endian fields. Past the end it yields zeroes and stays failed, so a parser checks once.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t count) {
    if (count > rest_.size()) {
      failed_ = true;
      return rest_ = {};
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint32_t Number(size_t width) {
    uint32_t value = 0;
    for (const char byte : Bytes(width)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // Bytes that follow their count, which is `width` bytes wide.
  std::string_view Counted(size_t width) { return Bytes(Number(width)); }

  size_t remaining() const { return rest_.size(); }
  bool failed() const { return failed_; }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

inline void AppendNumber(std::string& bytes, uint32_t value, size_t width) {
  while (width-- > 0) bytes.push_back(static_cast<char>(value >> (8 * width)));
}

}  // namespace agentjail
