#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/host.h"

namespace agentjail {

bool IsGlob(std::string_view pattern);

// A pattern that matches only `path`.
std::string EscapeGlob(std::string_view path);

constexpr size_t kMaxBraceAlternatives = 256;

// Each spelling of a pattern with `{a,b}` groups, which may nest. Braces with no comma or no
// partner stand for themselves. Nothing if there are more than kMaxBraceAlternatives.
std::optional<std::vector<std::string>> ExpandBraces(std::string_view pattern);

// The existing paths that an absolute pattern matches. `*`, `?` and `[...]` stay within a name and
// match a leading dot; `**` spans directories, but not .git or those of dependencies. `**.x` is
// `**/*.x`.
NameMatches ExpandGlob(const Host& host, std::string_view pattern);

}  // namespace agentjail
