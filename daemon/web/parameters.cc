#include "daemon/web/parameters.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/percent.h"
#include "base/text.h"
#include "daemon/http/message.h"

namespace agentjail::web {

Parameters::Parameters(std::string_view target) {
  const size_t mark = target.find('?');
  if (mark == target.npos) return;
  std::string query(target.substr(mark + 1));
  std::ranges::replace(query, '+', ' ');
  for (const std::string_view pair : Split(query, '&')) {
    const size_t equals = std::min(pair.find('='), pair.size());
    values_[PercentDecode(pair.substr(0, equals))] =
        PercentDecode(pair.substr(std::min(equals + 1, pair.size())));
  }
}

std::string Parameters::Text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

std::vector<std::string> Parameters::List(const std::string& name, char separator) const {
  const std::string text = Text(name);
  std::vector<std::string> items;
  for (const std::string_view item : Split(text, separator)) {
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

int64_t Parameters::Number(const std::string& name) const {
  const std::string text = Text(name);
  if (text.empty()) return 0;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0 ||
      number > int64_t{1} << 53) {
    throw UserError("the parameter `" + name + "` must be a whole number");
  }
  return number;
}

}  // namespace agentjail::web
