#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

using Environment = std::map<std::string, std::string, std::less<>>;

// The value of `name`, or "" if it is not set.
std::string_view Lookup(const Environment& environment, std::string_view name);

// Adds one "NAME=value". As with getenv, the first entry of a name counts.
void AddEntry(Environment& environment, std::string_view entry);
std::vector<std::string> ToEntries(const Environment& environment);

// The null-terminated array that exec takes. It points into `words`.
std::vector<char*> ToPointers(const std::vector<std::string>& words);

}  // namespace agentjail
