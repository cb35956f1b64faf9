#include "policy/agents/merge_state.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace agentjail::agents {
namespace {

std::string MergedJson(std::string_view base, std::string_view copy, std::string_view real) {
  const auto merged = MergeState("a.json", {base, copy, real});
  return merged ? nlohmann::json::parse(*merged).dump() : "contradiction";
}

TEST(MergeState, KeepsBothSidesChangesToDifferentKeys) {
  EXPECT_EQ(MergedJson(R"({"a": {"x": 1}, "b": 1, "c": 1})", R"({"a": {"x": 1, "y": 2}, "b": 1})",
                       R"({"a": {"x": 3}, "b": 2, "c": 1, "d": null})"),
            R"({"a":{"x":3,"y":2},"b":2,"d":null})");
  EXPECT_EQ(MergedJson("", R"({"p": {"a": 1}})", R"({"p": {"b": 1}})"), R"({"p":{"a":1,"b":1}})");
}

TEST(MergeState, RefusesToChooseBetweenTwoLoginsOrALoginAndALogout) {
  const char* base = R"({"login": {"token": "old"}})";
  const char* renewed = R"({"login": {"token": "new"}})";
  EXPECT_EQ(MergedJson(base, renewed, R"({"login": {"token": "other"}})"), "contradiction");
  EXPECT_EQ(MergedJson(base, renewed, "{}"), "contradiction");
  EXPECT_EQ(MergedJson(base, "{}", renewed), "contradiction");
  EXPECT_EQ(MergedJson(base, renewed, "{broken"), "contradiction");
}

TEST(MergeState, PrefersARenewedLoginToABlankedOne) {
  const char* base = R"({"expires":1,"token":"old"})";
  const char* renewed = R"({"expires":2,"token":"new"})";
  const char* blanked = R"({"expires":0,"token":""})";
  EXPECT_EQ(MergedJson(base, renewed, blanked), renewed);
  EXPECT_EQ(MergedJson(base, blanked, renewed), renewed);
}

TEST(MergeState, AppendsOnlyToLogs) {
  EXPECT_EQ(MergeState("a.jsonl", {"1\n", "1\n2\n", "1\n3\n"}), "1\n3\n2\n");
  EXPECT_EQ(MergeState("a.jsonl", {"1\n", "2\n", "1\n3\n"}), std::nullopt);
  EXPECT_EQ(MergeState("CLAUDE.md", {"1\n", "1\n2\n", "1\n3\n"}), std::nullopt);
}

TEST(MergeState, TellsAHalfWrittenFile) {
  EXPECT_TRUE(IsCompleteState("a.json", "\xEF\xBB\xBF{}\r\n"));
  EXPECT_TRUE(IsCompleteState("notes", "{"));
  EXPECT_FALSE(IsCompleteState("notes", ""));
  EXPECT_FALSE(IsCompleteState("a.json", R"({"token": "ab)"));
  EXPECT_FALSE(IsCompleteState("a.json", std::string(8, '\0')));
}

}  // namespace
}  // namespace agentjail::agents
