#pragma once

#include <cstddef>

namespace agentjail {

// Memory that all of one sandbox's connections share, so that it cannot starve another.
class Budget {
 public:
  explicit Budget(size_t bytes) : left_(bytes) {}

  bool Take(size_t bytes) {
    if (bytes > left_) return false;
    left_ -= bytes;
    return true;
  }
  void Return(size_t bytes) { left_ += bytes; }

 private:
  size_t left_;
};

}  // namespace agentjail
