#pragma once

#include <map>
#include <optional>

#include "policy/shell/value.h"

namespace agentjail::shell {

// The shell's variables. Changes are journalled, so leaving a subshell costs only what it changed.
class Variables {
 public:
  // A scalar has one element. Null if the script has not set it.
  const Values* Find(std::string_view name) const;
  void Set(std::string_view name, Values values);

  size_t Mark() const { return journal_.size(); }
  void RollBack(size_t mark);

 private:
  using Map = std::map<std::string, Values, std::less<>>;
  struct Change {
    Map::iterator variable;
    std::optional<Values> before;
  };

  Map values_;
  std::vector<Change> journal_;
};

}  // namespace agentjail::shell
