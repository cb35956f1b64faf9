#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail::web {

// The query of a request's target. An absent parameter is empty, or 0.
class Parameters {
 public:
  explicit Parameters(std::string_view target);

  bool Has(const std::string& name) const { return values_.contains(name); }
  std::string Text(const std::string& name) const;
  std::vector<std::string> List(const std::string& name, char separator) const;

  // Throws UserError unless it is a whole number from 0 to 2^53, which JavaScript holds exactly.
  int64_t Number(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace agentjail::web
