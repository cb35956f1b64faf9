#include "policy/config/edit.h"

#include <random>

#include "policy/config/encoding.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using enum Edit::Operation;

std::string Edited(std::string_view text, const Edit& edit) {
  return ApplyEdit(text, edit, "policy.yaml");
}

TEST(EditPolicy, AddsInTheFilesOwnStyle) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "network:\n  extra_hosts:\n    - n.test\n"},
      {"# mine", "# mine\nnetwork:\n  extra_hosts:\n    - n.test\n"},
      {"---\n", "---\nnetwork:\n  extra_hosts:\n    - n.test\n"},
      {"{}", "{network: {extra_hosts: [n.test]}}\n"},
      {"file: {}\n...\n", "file: {}\nnetwork:\n  extra_hosts:\n    - n.test\n...\n"},
      {"network:  # why\nfile:\n", "network:  # why\n  extra_hosts:\n    - n.test\nfile:\n"},
      {"network: ~\n", "network:\n  extra_hosts:\n    - n.test\n"},
      {"network: []\n", "network:\n  extra_hosts:\n    - n.test\n"},
      {"network:\n    local: true\n\n# files\nfile:\n",
       "network:\n    local: true\n    extra_hosts:\n      - n.test\n\n# files\nfile:\n"},
      {"network:\n  extra_hosts:\n  - a.test  # a\n  local: true\n",
       "network:\n  extra_hosts:\n  - a.test  # a\n  - n.test\n  local: true\n"},
      {"network:\n  extra_hosts: []  # none [yet]\n",
       "network:\n  extra_hosts: [n.test]  # none [yet]\n"},
      {"network: {extra_hosts: ['[::1]:8', a.test]}\n",
       "network: {extra_hosts: ['[::1]:8', a.test, n.test]}\n"},
      {"network: {extra_hosts: , local: no}\n", "network: {extra_hosts: [n.test], local: no}\n"},
      {"network:\n  extra_hosts: [\n    a.test  # a\n  ]\n",
       "network:\n  extra_hosts: [\n    a.test,  # a\n    n.test\n  ]\n"},
      {"# caf\u00e9\nnetwork: {extra_hosts: [N.Test.]}",
       "# caf\u00e9\nnetwork: {extra_hosts: [N.Test.]}"},
  };
  for (const auto& [before, after] : cases) {
    EXPECT_EQ(Edited(before, {kAdd, "network.extra_hosts", "n.test"}), after) << before;
  }
}

TEST(EditPolicy, RemovesAnItemAndKeepsItsComment) {
  const std::pair<const char*, const char*> cases[] = {
      {"disabled_rules:\n  - a\n  - x  # why\n", "disabled_rules:\n  - a\n  # why\n"},
      {"disabled_rules:\n  - 'x'\nfile:\n", "disabled_rules:\nfile:\n"},
      {"disabled_rules: [x, a]\n", "disabled_rules: [a]\n"},
      {"disabled_rules: [a, \"x\"]\n", "disabled_rules: [a]\n"},
      {"disabled_rules: [x, a, x]\n", "disabled_rules: [a]\n"},
      {"disabled_rules: [\n  x,\n  a,\n]\n", "disabled_rules: [\n  a,\n]\n"},
      {"disabled_rules: [a]", "disabled_rules: [a]"},
  };
  for (const auto& [before, after] : cases) {
    EXPECT_EQ(Edited(before, {kRemove, "disabled_rules", "x"}), after) << before;
  }
}

TEST(EditPolicy, SetsAValueInPlace) {
  const Edit off{kSet, "sandbox.enabled", "false"};
  EXPECT_EQ(Edited("sandbox:\n  enabled: 'true'  # keep\n", off),
            "sandbox:\n  enabled: false  # keep\n");
  EXPECT_EQ(Edited("sandbox:\n  enabled:   # keep\n", off),
            "sandbox:\n  enabled: false   # keep\n");
  EXPECT_EQ(Edited("{\"sandbox\":{\"enabled\":true}}\n", off),
            "{\"sandbox\":{\"enabled\":false}}\n");
}

TEST(EditPolicy, KeepsTheEncoding) {
  const Encoding windows{Encoding::Form::kUtf16Little, true, "\r\n"};
  EXPECT_EQ(Edited(Encode("# \u00e9\U0001F600\n", windows), {kAdd, "disabled_rules", "x"}),
            Encode("# \u00e9\U0001F600\ndisabled_rules:\n  - x\n", windows));
}

TEST(EditPolicy, AValueStaysOneValue) {
  for (const std::string path :
       {"/a: b", "/a #b", "/a\"]\\", "*.pem", "~", "/a, b", "/caf\u00e9", "null"}) {
    for (const char* text : {"", "file: {deny: []}"}) {
      const Policy policy = Combine({UserFile(Edited(text, {kAdd, "file.deny", path}))});
      EXPECT_THAT(ValuesOf(policy.file.deny), testing::ElementsAre(path));
    }
  }
}

TEST(EditPolicy, RefusesToChangeAnotherKeyThroughAnAlias) {
  const char* text = "file:\n  deny: &paths [a]\n  read_write: *paths\n";
  for (const char* key : {"file.deny", "file.read_write"}) {
    EXPECT_THAT(ErrorOf([&] {
                  Edited(text, {kAdd, key, "b"});
                }),
                testing::HasSubstr("edit it by hand"));
  }
}

TEST(EditPolicy, ARunOfEditsLosesNoCommentAndNoItem) {
  std::mt19937 random(20260103);
  const std::vector<std::string> starts = {
      std::string(StarterPolicy(false)), "file: {deny: [a, b],  # one\n  read_only: [c]}  # two\n",
      "# one\nfile:\n    deny:\n    - a # two\n\n    # three\n    - b\n    read_only: [\n      c # "
      "four\n    ]\n"};
  for (const std::string& start : starts) {
    std::string text = start;
    for (int step = 0; step < 60; ++step) {
      const bool deny = random() % 2 == 0;
      const Edit edit{random() % 2 == 0 ? kAdd : kRemove, deny ? "file.deny" : "file.read_only",
                      std::string(1, static_cast<char>('a' + random() % 4))};
      const auto listed = [&] {
        const Policy policy = Combine({UserFile(text)});
        return ValuesOf(deny ? policy.file.deny : policy.file.read_only);
      };
      std::vector<std::string> expected = listed();
      if (edit.operation == kRemove) std::erase(expected, edit.value);
      if (edit.operation == kAdd && std::ranges::count(expected, edit.value) == 0)
        expected.push_back(edit.value);
      ASSERT_NO_THROW(text = Edited(text, edit)) << text << edit.key << " " << edit.value;
      ASSERT_EQ(listed(), expected) << text;
      ASSERT_EQ(std::ranges::count(text, '#'), std::ranges::count(start, '#')) << text;
    }
  }
}

}  // namespace
}  // namespace agentjail
