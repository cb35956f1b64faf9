#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/http/budget.h"

namespace agentjail {

// Undoes a Content-Encoding of gzip, deflate or zstd, up to `limit` bytes and as far as the data
// goes. Nothing for another encoding.
std::optional<std::string> Decompress(std::string_view data, std::string_view encoding,
                                      size_t limit);

// The start of a body that passes by.
class CapturedBody {
 public:
  CapturedBody(Budget& budget, size_t limit) : budget_(budget), limit_(limit) {}
  CapturedBody(const CapturedBody&) = delete;
  CapturedBody& operator=(const CapturedBody&) = delete;
  ~CapturedBody() { budget_.Return(kept_.size()); }

  void SetLimit(size_t limit) { limit_ = limit; }  // Before the first Add.
  void Add(std::string_view data);
  long long size() const { return size_; }

  struct Stored {
    std::string text;
    std::string note;  // Why `text` is not the whole body.
  };
  // Only text is stored, since nothing else can be redacted.
  Stored Decode(std::string_view encoding) const;

 private:
  Budget& budget_;
  size_t limit_;
  std::string kept_;
  long long size_ = 0;
  bool cut_ = false;
};

}  // namespace agentjail
