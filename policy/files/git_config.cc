#include "policy/files/git_config.h"

#include <algorithm>

#include "base/text.h"

namespace agentjail {
namespace {

std::string_view TakeUntil(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

std::string TakeSection(std::string_view& text) {
  text.remove_prefix(1);
  std::string section = ToLower(TakeUntil(text, " \t.]\n"));
  bool quoted = false;
  while (!text.empty() && text[0] != '\n') {
    const char next = text[0];
    text.remove_prefix(next == '\\' && text.size() > 1 ? 2 : 1);
    if (next == '"') quoted = !quoted;
    if (next == ']' && !quoted) break;
  }
  return section;
}

std::string TakeValue(std::string_view& text) {
  std::string value;
  size_t kept = 0;  // Blanks after this point count only if more follows.
  bool quoted = false;
  while (!text.empty() && text[0] != '\n' && (quoted || (text[0] != '#' && text[0] != ';'))) {
    char next = text[0];
    text.remove_prefix(1);
    if (!quoted && (next == ' ' || next == '\t' || next == '\r')) {
      if (!value.empty()) value += next;
      continue;
    }
    if (next == '"') {
      quoted = !quoted;
    } else if (next == '\\' && !text.empty()) {
      if (text.starts_with("\r\n")) text.remove_prefix(1);
      next = text[0];
      text.remove_prefix(1);
      if (next != '\n') value += next == 'n' ? '\n' : next == 't' ? '\t' : next;
    } else {
      value += next;
    }
    kept = value.size();
  }
  value.resize(kept);
  return value;
}

}  // namespace

std::vector<GitSetting> ParseGitConfig(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<GitSetting> settings;
  std::string section;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.empty()) return settings;
    if (text[0] == '#' || text[0] == ';') {
      TakeUntil(text, "\n");
    } else if (text[0] == '[') {
      section = TakeSection(text);
    } else {
      GitSetting setting{.key = section + "." + ToLower(Trim(TakeUntil(text, "=#;\n")))};
      if (text.starts_with('=')) {
        text.remove_prefix(1);
        setting.value = TakeValue(text);
      }
      settings.push_back(std::move(setting));
    }
  }
}

}  // namespace agentjail
