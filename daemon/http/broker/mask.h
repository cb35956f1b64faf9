#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

// Overwrites secrets in a stream with as many asterisks, so that lengths stay right.
class Mask {
 public:
  // A short one is ignored: a stand-in such as "not-needed" also occurs as ordinary text.
  void Hide(std::string_view secret);
  bool empty() const { return secrets_.empty(); }

  void Apply(std::string& text) const;

  // Holds back an ending that may be the start of a secret. The result lasts until the next call.
  std::string_view Pass(std::string_view data);

  // What is held back, when the stream has ended.
  std::string_view Drain();

 private:
  size_t OpenEnding(std::string_view text) const;

  std::vector<std::string> secrets_;
  std::string held_;
  std::string passed_;
};

}  // namespace agentjail
