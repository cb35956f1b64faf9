#include "policy/agents/arguments.h"

#include <algorithm>
#include <optional>

namespace agentjail::agents {
namespace {

std::optional<std::string_view> AttachedValue(std::string_view word, Spellings names) {
  for (const std::string_view name : names) {
    if (!word.starts_with(name) || word == name) continue;
    if (word[name.size()] == '=') return word.substr(name.size() + 1);
    if (name.size() == 2) return word.substr(2);
  }
  return std::nullopt;
}

}  // namespace

bool HasFlag(const Arguments& argv, std::string_view flag) {
  return std::any_of(argv.begin(), std::ranges::find(argv, "--"), [&](const std::string& word) {
    return word.substr(0, word.find('=')) == flag;
  });
}

void RemoveFlag(Arguments& argv, std::string_view flag) {
  const auto end = std::ranges::find(argv, "--");
  argv.erase(std::remove(argv.begin(), end, flag), end);
}

Arguments TakeOption(Arguments& argv, Spellings names) {
  Arguments values;
  Arguments rest;
  size_t i = 0;
  for (; i < argv.size() && argv[i] != "--"; ++i) {
    if (std::ranges::count(names, argv[i]) > 0 && i + 1 < argv.size()) {
      values.push_back(argv[++i]);
    } else if (const auto value = AttachedValue(argv[i], names)) {
      values.emplace_back(*value);
    } else {
      rest.push_back(argv[i]);
    }
  }
  rest.insert(rest.end(), argv.begin() + i, argv.end());
  argv = std::move(rest);
  return values;
}

Arguments OptionValues(Arguments argv, Spellings names) { return TakeOption(argv, names); }

void PrependOptions(Arguments& argv, const Arguments& options) {
  argv.insert(argv.begin() + 1, options.begin(), options.end());
}

}  // namespace agentjail::agents
