#include "policy/files/glob.h"

#include <span>

#include "base/path.h"
#include "base/text.h"

namespace agentjail {
namespace {

using Parts = std::span<const std::string_view>;

constexpr size_t kMaxDirectoryEntries = 100'000;

bool MatchParts(Parts pattern, Parts path) {
  if (pattern.empty()) return path.empty();
  if (pattern[0] == "**") {
    return MatchParts(pattern.subspan(1), path) ||
           (!path.empty() && MatchParts(pattern, path.subspan(1)));
  }
  return !path.empty() && GlobMatch(pattern[0], path[0]) &&
         MatchParts(pattern.subspan(1), path.subspan(1));
}

void ExpandBeneath(const Host& host, const std::string& base, Parts parts, NameMatches& matches) {
  // A trailing "**" is the directory itself, since a rule covers what lies beneath it.
  while (!parts.empty() && parts.back() == "**") parts = parts.first(parts.size() - 1);
  const ResolvedPath resolved = ResolvePath(host, base);
  if (parts.empty() && resolved.kind != NodeKind::kAbsent) matches.paths.push_back(base);
  if (parts.empty() || resolved.kind != NodeKind::kDirectory) return;

  if (parts[0] == "**") {
    const NameMatches found = host.Find({resolved.path, {std::string(parts.back())}});
    matches.complete &= found.complete;
    for (const std::string& path : found.paths) {
      const size_t skipped = resolved.path == "/" ? 1 : resolved.path.size() + 1;
      if (MatchParts(parts, Split(std::string_view(path).substr(skipped), '/'))) {
        matches.paths.push_back(path);
      }
    }
  } else if (!IsGlob(parts[0])) {
    ExpandBeneath(host, JoinPath(base, parts[0]), parts.subspan(1), matches);
  } else {
    const std::vector<DirectoryEntry> entries = host.List(resolved.path, kMaxDirectoryEntries);
    matches.complete &= entries.size() < kMaxDirectoryEntries;
    for (const DirectoryEntry& entry : entries) {
      // A name such as "[id]" also stands for itself.
      if (entry.name == parts[0] || GlobMatch(parts[0], entry.name)) {
        ExpandBeneath(host, JoinPath(base, entry.name), parts.subspan(1), matches);
      }
    }
  }
}

}  // namespace

bool IsGlob(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

std::string EscapeGlob(std::string_view path) {
  std::string escaped;
  for (const char next : path) {
    escaped += IsGlob({&next, 1}) ? std::string{'[', next, ']'} : std::string{next};
  }
  return escaped;
}

NameMatches ExpandGlob(const Host& host, std::string_view pattern) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : Split(pattern, '/')) {
    const bool repeated = part == "**" && !parts.empty() && parts.back() == "**";
    if (!part.empty() && part != "." && !repeated) parts.push_back(part);
  }
  NameMatches matches;
  ExpandBeneath(host, "/", parts, matches);
  return matches;
}

}  // namespace agentjail
