#pragma once

#include <string_view>

#include "policy/host.h"

namespace agentjail {

bool IsGlob(std::string_view pattern);

// A pattern that matches only `path`.
std::string EscapeGlob(std::string_view path);

// The existing paths that an absolute pattern matches. `*`, `?` and `[...]` stay within a name and
// match a leading dot; `**` spans directories, but not .git or those of dependencies.
NameMatches ExpandGlob(const Host& host, std::string_view pattern);

}  // namespace agentjail
