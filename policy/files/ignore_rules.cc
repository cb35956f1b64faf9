#include "policy/files/ignore_rules.h"

#include <fnmatch.h>

#include "base/text.h"

namespace agentjail {
namespace {

constexpr size_t kMaxIgnorePatterns = 10'000;
constexpr size_t kMaxIgnoreLine = 1024;

// As for `*` in a glob, only the latest `**` needs to be tried again.
bool MatchesComponents(const std::vector<std::string>& pattern,
                       const std::vector<std::string>& names) {
  size_t at = 0;
  size_t after_stars = 0;
  size_t stars_end = 0;
  for (size_t i = 0; i < names.size();) {
    if (at < pattern.size() && pattern[at] == "**") {
      after_stars = ++at;
      stars_end = i;
    } else if (at < pattern.size() && fnmatch(pattern[at].c_str(), names[i].c_str(), 0) == 0) {
      ++at;
      ++i;
    } else if (after_stars != 0) {
      at = after_stars;
      i = ++stars_end;
    } else {
      return false;
    }
  }
  return at == pattern.size();
}

}  // namespace

IgnoreRules::IgnoreRules(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (std::string_view line : Split(text, '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.starts_with('#') || line.size() > kMaxIgnoreLine) continue;
    Pattern pattern{.negated = line.starts_with('!'), .directories_only = line.ends_with('/')};
    if (pattern.negated) line.remove_prefix(1);
    if (pattern.directories_only) line.remove_suffix(1);
    if (line.find('/') == line.npos) pattern.components.emplace_back("**");
    if (line.starts_with('/')) line.remove_prefix(1);
    if (line.empty() || patterns_.size() == kMaxIgnorePatterns) continue;
    for (const std::string_view component : Split(line, '/')) {
      pattern.components.emplace_back(component);
    }
    if (pattern.components.back() == "**") pattern.components.emplace_back("*");
    patterns_.push_back(std::move(pattern));
  }
}

std::optional<bool> IgnoreRules::Ignores(std::string_view path, bool is_directory) const {
  if (patterns_.empty()) return std::nullopt;
  const std::vector<std::string_view> pieces = Split(path, '/');
  const std::vector<std::string> names(pieces.begin(), pieces.end());
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if (pattern->directories_only && !is_directory) continue;
    if (fnmatch(pattern->components.back().c_str(), names.back().c_str(), 0) != 0) continue;
    if (MatchesComponents(pattern->components, names)) return !pattern->negated;
  }
  return std::nullopt;
}

}  // namespace agentjail
