#include "policy/files/glob.h"

#include <algorithm>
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

// The positions of the `{`, the commas and the `}` of the first group to close; or none.
std::vector<size_t> FindBraceGroup(std::string_view pattern) {
  std::vector<std::vector<size_t>> open;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '[' && pattern.find(']', at + 2) != pattern.npos)
      at = pattern.find(']', at + 2);
    if (pattern[at] == '{') open.emplace_back();
    if (open.empty() || std::string_view("{,}").find(pattern[at]) == pattern.npos) continue;
    open.back().push_back(at);
    if (pattern[at] != '}') continue;
    if (open.back().size() > 2) return open.back();
    open.pop_back();
  }
  return {};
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

std::optional<std::vector<std::string>> ExpandBraces(std::string_view pattern) {
  std::vector<std::string> spellings;
  std::vector<std::string> pending = {std::string(pattern)};
  while (!pending.empty()) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    const std::vector<size_t> marks = FindBraceGroup(next);
    if (marks.empty()) spellings.push_back(next);
    for (size_t index = 1; index < marks.size(); ++index) {
      if (spellings.size() + pending.size() >= kMaxBraceAlternatives) return std::nullopt;
      const size_t start = marks[index - 1] + 1;
      pending.push_back(next.substr(0, marks.front()) + next.substr(start, marks[index] - start) +
                        next.substr(marks.back() + 1));
    }
  }
  std::ranges::sort(spellings);
  spellings.erase(std::unique(spellings.begin(), spellings.end()), spellings.end());
  return spellings;
}

NameMatches ExpandGlob(const Host& host, std::string_view pattern) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : Split(pattern, '/')) {
    if (part.starts_with("**")) {
      if (parts.empty() || parts.back() != "**") parts.emplace_back("**");
      const size_t name = part.find_first_not_of('*');
      if (name != part.npos) parts.push_back(part.substr(name - 1));
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  NameMatches matches;
  ExpandBeneath(host, "/", parts, matches);
  return matches;
}

}  // namespace agentjail
