#pragma once

#include <map>
#include <string>
#include <string_view>

namespace agentjail::pod {

// The end of a terminal's output, for one that attaches later.
class Scrollback {
 public:
  void Add(std::string_view output);

  // It begins by setting the modes, such as bracketed paste, that the forgotten part had set.
  std::string Replay() const;

 private:
  void NoteModes(std::string_view forgotten);

  std::string kept_;
  std::map<std::string, char> modes_;
};

}  // namespace agentjail::pod
