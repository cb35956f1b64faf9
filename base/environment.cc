#include "base/environment.h"

namespace agentjail {

std::string_view Lookup(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string_view() : found->second;
}

void AddEntry(Environment& environment, std::string_view entry) {
  const size_t equals = entry.find('=');
  if (equals == std::string_view::npos) return;
  environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

std::vector<std::string> ToEntries(const Environment& environment) {
  std::vector<std::string> entries;
  entries.reserve(environment.size());
  for (const auto& [name, value] : environment) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> ToPointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace agentjail
