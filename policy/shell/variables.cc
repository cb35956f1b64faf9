#include "policy/shell/variables.h"

#include <utility>

namespace agentjail::shell {

Values SplitValue(const Value& value, std::string_view separators) {
  Values pieces;
  size_t start = value.text.find_first_not_of(separators);
  while (start != std::string::npos) {
    const size_t end = value.text.find_first_of(separators, start);
    pieces.push_back({value.text.substr(start, end - start), value.origins});
    start = value.text.find_first_not_of(separators, end);
  }
  return pieces;
}

const Values* Variables::Find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second;
}

void Variables::Set(std::string_view name, Values values) {
  const auto [variable, added] = values_.try_emplace(std::string(name));
  Values before = std::exchange(variable->second, std::move(values));
  journal_.push_back({variable, added ? std::nullopt : std::optional(std::move(before))});
}

void Variables::RollBack(size_t mark) {
  for (; journal_.size() > mark; journal_.pop_back()) {
    Change& change = journal_.back();
    if (change.before) {
      change.variable->second = std::move(*change.before);
    } else {
      values_.erase(change.variable);
    }
  }
}

}  // namespace agentjail::shell
