#include "policy/files/git_config.h"

#include <gtest/gtest.h>

namespace agentjail {
namespace {

std::string Flatten(std::string_view text) {
  std::string flat;
  for (const GitSetting& setting : ParseGitConfig(text))
    flat += setting.key + "=" + setting.value + "|";
  return flat;
}

TEST(GitConfig, ReadsEveryFormThatGitDoes) {
  EXPECT_EQ(Flatten("\xEF\xBB\xBF[Core]\r\n\tHooksPath = a b \r\n"), "core.hookspath=a b|");
  EXPECT_EQ(Flatten("[core] hooksPath=x ; note\nbare\n"), "core.hookspath=x|core.bare=|");
  EXPECT_EQ(Flatten("[includeIf \"gitdir:~/a]b/\"]\npath = \" x#\\\"\" # note"),
            "includeif.path= x#\"|");
  EXPECT_EQ(Flatten("[core]\nhooksPath = a\\\nb\n# [user]\npager = less"),
            "core.hookspath=ab|core.pager=less|");
}

TEST(GitConfig, EndsOnAnyPrefix) {
  const std::string_view text = "[a \"b\\\"\"]\n=\nk = \"v\\\r\nw\" ;c\n[";
  for (size_t size = 0; size <= text.size(); ++size)
    EXPECT_LE(ParseGitConfig(text.substr(0, size)).size(), 2U);
}

}  // namespace
}  // namespace agentjail
