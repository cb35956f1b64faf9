#include "base/json_text.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "policy/agents/toml.h"

namespace agentjail {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kLayouts[] = {
    "{}",
    "{\"a\":1,\"b\":{\"c\":[1,2]}}",
    "{\n  \"a\": 1,\n  \"b\": {\n    \"c\": [\n      1\n    ]\n  }\n}\n",
    "\xEF\xBB\xBF{\r\n\t\"a\": \"}//\\\"\",\r\n\t\"b\": {}\r\n}\r\n",
    "// head {\n{\n    \"a\": 1, // one, \"two\"\n    /* b */ \"b\": {\"c\": [1,],},\n}",
    "{\n  \"a\": 1 // last\n}\n",
    "{ \"a\": 1 // last\n}\n",
    "{\n  // nothing yet\n}\n",
};

TEST(JsonText, AddingThenRemovingRestoresEveryByte) {
  for (const std::string original : kLayouts) {
    std::string text = original;
    AppendJsonItem(text, {"new", "list"}, {{"x", 1}});
    EXPECT_EQ(ParseJsonSettings(text, "f")["new"]["list"][0]["x"], 1) << text;
    RemoveJsonMember(text, {"new"});
    EXPECT_EQ(text, original);
  }
}

TEST(JsonText, FollowsTheFilesIndentationAndLineEnds) {
  std::string text = "{\r\n\t\"a\": 1 // kept\r\n}\r\n";
  SetJsonMember(text, {"b", "c"}, true);
  EXPECT_EQ(text, "{\r\n\t\"a\": 1, // kept\r\n\t\"b\": {\r\n\t\t\"c\": true\r\n\t}\r\n}\r\n");
}

TEST(JsonText, AddsNothingToACommentThatEndsInALoneReturn) {
  std::string text = "{\"a\": 1 // kept\r}";
  SetJsonMember(text, {"b"}, 2);
  EXPECT_EQ(ParseJsonSettings(text, "f").dump(), R"({"a":1,"b":2})");
}

TEST(JsonText, RandomEditsAgreeWithTheParsedTree) {
  std::mt19937 random(7);
  const auto key = [&] { return std::string(1, "abc\""[random() % 4]); };
  for (const char* layout : kLayouts) {
    std::string text = layout;
    nlohmann::json tree = ParseJsonSettings(text, "f");
    for (int step = 0; step < 200; ++step) {
      const std::string first = key();
      const std::string second = key();
      if (random() % 3 == 0) {
        RemoveJsonMember(text, {first});
        tree.erase(first);
      } else if (!tree.contains(first) || tree[first].is_object()) {
        SetJsonMember(text, {first, second}, step);
        tree[first][second] = step;
      }
      ASSERT_EQ(ParseJsonSettings(text, "f"), tree) << text;
    }
  }
}

TEST(JsonText, NamesWhatIsWrong) {
  const auto parse = [](const std::string& text) { return [=] { ParseJsonSettings(text, "f"); }; };
  EXPECT_TRUE(ParseJsonSettings(" \n", "f").empty());
  EXPECT_THAT(parse("{\n\"a\": }"), ThrowsMessage<UserError>(HasSubstr("f:2: not valid JSON")));
  EXPECT_THAT(parse("{,}"), ThrowsMessage<UserError>(HasSubstr("not valid JSON")));
  EXPECT_THAT(parse(R"({"a": [ ,]})"), ThrowsMessage<UserError>(HasSubstr("not valid JSON")));
  EXPECT_THAT(parse("[]"), ThrowsMessage<UserError>(HasSubstr("not a JSON object")));
  EXPECT_THAT(parse(std::string(100000, '[')), ThrowsMessage<UserError>(HasSubstr("limit")));
  std::string text = R"({"a": 1})";
  EXPECT_THROW(SetJsonMember(text, {"a", "b"}, 1), UserError);
  EXPECT_THROW(AppendJsonItem(text, {"a"}, 1), UserError);
}

TEST(TomlText, RefusesAKeyBeneathAValue) {
  std::string text = "a = 1\n";
  EXPECT_THAT(
      [&] {
        agents::SetTomlKey(text, {"a", "b"}, 2);
      },
      ThrowsMessage<UserError>(HasSubstr("'a' is not a table")));
  EXPECT_EQ(text, "a = 1\n");
}

}  // namespace
}  // namespace agentjail
