#include "policy/agents/merge.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/agents/settings.h"
#include "policy/agents/toml.h"

namespace agentjail::agents {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

Merge Merged(const SettingsFile& file, std::string_view base, std::string_view copy,
             std::string_view real) {
  return MergeSettings(file, {base, copy, real}, {"/home/dev/shop"});
}

TEST(Merge, KeepsPreferencesAndHoldsCommands) {
  const char* base = R"({"permissions": {"deny": ["x"]}})";
  const Merge merge = Merged(kClaude.settings[0], base,
                             R"({"model": "opus", "permissions": {"allow": ["a"], "deny": []},
                                 "apiKeyHelper": "sh", "hooks": {"Stop": [{}]}, "future": "sh"})",
                             base);
  EXPECT_EQ(Json::parse(merge.text),
            R"({"model": "opus", "permissions": {"allow": ["a"], "deny": ["x"]}})"_json);
  EXPECT_THAT(merge.held, ElementsAre(Key("apiKeyHelper"), Key("future"), Key("hooks.Stop"),
                                      Key("permissions.deny")));
}

TEST(Merge, AKeyMayBeHarmlessOnlyForSomeValues) {
  const auto held = [](const char* mode) {
    return Merged(kClaude.settings[0], "", Json{{"permissions", {{"defaultMode", mode}}}}.dump(),
                  "")
        .held;
  };
  EXPECT_THAT(held("acceptEdits"), IsEmpty());
  EXPECT_THAT(held("bypassPermissions"), ElementsAre(Key("permissions.defaultMode")));
}

TEST(Merge, ACommandBeneathAHarmlessKeyIsHeld) {
  const Merge merge =
      Merged(kCodex.settings[0], "", "[tui]\nbar.command = ['sh']\nitems = [{command = 'sh'}]", "");
  EXPECT_EQ(merge.text, "");
  EXPECT_THAT(merge.held, ElementsAre(Key("tui.bar.command"), Key("tui.items")));
}

TEST(Merge, KeepsWhatOthersChangedMeanwhile) {
  const Merge merge =
      Merged(kClaude.settings[0], R"({"model": "a", "permissions": {"allow": ["old", "gone"]}})",
             R"({"model": "a", "permissions": {"allow": ["old", "mine"]}})",
             R"({"model": "b", "permissions": {"allow": ["old", "gone", "theirs"]}})");
  EXPECT_EQ(Json::parse(merge.text),
            R"({"model": "b", "permissions": {"allow": ["old", "theirs", "mine"]}})"_json);
}

TEST(Merge, TrustsOnlyTheLaunchedProject) {
  const Merge merge = Merged(kClaude.home_settings, "{}", R"({"numStartups": 2, "projects": {
      "/home/dev/shop": {"hasTrustDialogAccepted": true, "mcpServers": {"m": {"command": "sh"}}},
      "/tmp/x": {"hasTrustDialogAccepted": true}}})",
                             "{}");
  EXPECT_EQ(Json::parse(merge.text), R"({"numStartups": 2, "projects": {
      "/home/dev/shop": {"hasTrustDialogAccepted": true}}})"_json);
  const Merge list =
      Merged(kCopilot.settings[1], "", R"({"trustedFolders": ["/", "/home/dev/shop"]})", "");
  EXPECT_EQ(Json::parse(list.text), R"({"trustedFolders": ["/home/dev/shop"]})"_json);
}

TEST(Merge, AChangeOfTypeSmugglesNothingInOrOut) {
  const char* real = R"({"projects": {"/home/dev/shop": {"mcpServers": {"m": {"command": "x"}}}}})";
  const char* flattened = R"({"projects": {"/home/dev/shop": 1}})";
  EXPECT_EQ(Merged(kClaude.home_settings, real, flattened, real).text, real);
  EXPECT_EQ(Merged(kClaude.home_settings, "{}", flattened, real).text, real);
  EXPECT_EQ(Merged(kClaude.home_settings, flattened, real, flattened).text, flattened);
}

TEST(Merge, ABrokenVersionIsAnError) {
  EXPECT_THROW(Merged(kClaude.settings[0], "{}", R"({"model)", "{}"), UserError);
  EXPECT_THROW(Merged(kClaude.settings[0], "{}", R"({"model": "a"})", "{oops"), UserError);
}

TEST(Merge, TomlKeepsItsCommentsAndOrder) {
  const char* real = "# mine\nmodel = 'é' # why\n\n[tui]\ntheme = \"dark\"\n";
  const Merge merge = Merged(kCodex.settings[0], real, R"(model = "b"
personality = "terse"
notify = ["sh"]
[tui]
vim = true
[projects."/home/dev/shop"]
trust_level = "trusted")",
                             real);
  EXPECT_EQ(merge.text,
            "personality = \"terse\"\n# mine\nmodel = \"b\" # why\n\n[tui]\nvim = true\n\n"
            "[projects.\"/home/dev/shop\"]\ntrust_level = \"trusted\"\n");
  EXPECT_THAT(merge.held, ElementsAre(Key("notify")));
}

TEST(Merge, TomlInEveryLayout) {
  for (const char* real : {"", "tui.a = 1", "tui = {}", "tui = { a = 1 }\r\n", "[tui.deep]\na = 1",
                           "\xEF\xBB\xBF[tui] # c\r\na = 1\r\n", "[tui]\nb = 'é'"}) {
    const Merge merge = Merged(kCodex.settings[0], "", "tui.b = \"x\\n[y]\"", real);
    EXPECT_THAT(merge.held, IsEmpty()) << real;
    Json expected = ParseToml(real, "");
    expected["tui"]["b"] = "x\n[y]";
    EXPECT_EQ(ParseToml(merge.text, ""), expected) << merge.text;
  }
}

TEST(Merge, EndlessTomlKeysAreRefused) {
  std::string key = "a";
  for (int i = 0; i < 100000; ++i) key += ".a";
  EXPECT_THROW(ParseToml(key + " = 1", ""), UserError);
}

}  // namespace
}  // namespace agentjail::agents
