#include "policy/agents/profile.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/agents/pin.h"
#include "policy/agents/state.h"
#include "tests/unit/fake_host.h"

namespace agentjail::agents {
namespace {

class ProfileTest : public testing::Test {
 protected:
  Pin Launch(Arguments argv, Tier tier = Tier::kFull) {
    spec_ = {.id = "s1",
             .tier = tier,
             .uid = 1000,
             .interactive = true,
             .home = "/home/dev",
             .state_directory = "/home/dev/.agentjail",
             .program_directory = "/opt/a j",
             .directory = "/home/dev/shop/src",
             .project = "/home/dev/shop",
             .launch_environment = environment_,
             .policy = std::make_shared<Policy>(),
             .program = "/usr/bin/" + argv[0],
             .argv = argv,
             .environment = environment_,
             .agent_socket = "/dev/agentjail/agent.sock"};
    IdentifyAgent(spec_, host_, "");
    Pin pin{.spec = spec_, .host = host_, .directory = "/pin"};
    if (!spec_.agent.empty()) FindProfile(spec_.agent)->pin(pin);
    return pin;
  }

  void ExpectRefusal(const Arguments& argv, const std::string& setting) {
    EXPECT_THAT([&] { Launch(argv); },
                testing::ThrowsMessage<UserError>(testing::HasSubstr(setting)));
  }

  FakeHost host_;
  Environment environment_;
  Spec spec_;
};

TEST_F(ProfileTest, RecognizesAnAgentByNameOrByWhereItLeads) {
  host_.AddFile("/n/@openai/codex/bin/codex.js")
      .AddLink("/usr/bin/cx", "/n/@openai/codex/bin/codex.js");
  EXPECT_EQ(Launch({"cx"}).spec.agent, "codex");
  EXPECT_EQ(Launch({"gemini"}).spec.agent, "gemini");
  EXPECT_EQ(Launch({"make", "claude"}).spec.agent, "");
  EXPECT_THROW(IdentifyAgent(spec_, host_, "robo"), UserError);
}

TEST_F(ProfileTest, OnlyTheUsersOwnServersAndBaseUrlCount) {
  host_.AddFile("/home/dev/.claude.json", R"({"mcpServers": {"a": {"url": "https://a.test/x"}},
      "projects": {"/home/dev/shop": {"mcpServers": {"b": {}}}, "/else": {"mcpServers": {"c": {}}}}})");
  host_.AddFile("/home/dev/shop/.mcp.json", R"({"mcpServers": {"d": {}}})");
  host_.AddFile("/home/dev/.claude/settings.json",
                R"({"env": {"ANTHROPIC_BASE_URL": "https://u.test"}})");
  host_.AddFile("/home/dev/shop/.claude/settings.json",
                R"({"env": {"ANTHROPIC_BASE_URL": "https://p.test"}})");
  Pin pin = Launch({"claude"});
  EXPECT_THAT(spec_.mcp_servers, testing::ElementsAre("a", "b"));
  EXPECT_THAT(spec_.mcp_hosts, testing::ElementsAre("a.test:443"));
  EXPECT_EQ(Json::parse(pin.files["settings.json"])["env"]["ANTHROPIC_BASE_URL"], "https://u.test");
}

TEST_F(ProfileTest, ClaudesOwnSettingsFlagIsMergedBeneathThePin) {
  Pin pin = Launch(
      {"claude", "--settings", R"({"model": "m", "disableAllHooks": true})", "--", "--bare"});
  EXPECT_THAT(spec_.argv,
              testing::ElementsAre("claude", "--settings", "/pin/settings.json", "--", "--bare"));
  Json settings = Json::parse(pin.files["settings.json"]);
  EXPECT_EQ(settings["model"], "m");
  EXPECT_EQ(settings["disableAllHooks"], false);
  EXPECT_EQ(settings["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"], "block");
}

TEST_F(ProfileTest, WhatWouldOutrankThePinIsRefusedByName) {
  ExpectRefusal({"claude", "--bare"}, "--bare");
  ExpectRefusal({"codex", "exec", "--disable=hooks"}, "--disable hooks");
  ExpectRefusal({"codex", "-chooks.PreToolUse=[]"}, "hooks.PreToolUse");
  host_.AddFile("/etc/claude-code/managed-settings.d/a.json", R"({"allowManagedHooksOnly": true})");
  ExpectRefusal({"claude"}, "allowManagedHooksOnly");
  host_.AddFile("/home/dev/shop/.claude/settings.local.json", "// c\n{\"disableAllHooks\": true}");
  ExpectRefusal({"copilot"}, "disableAllHooks in /home/dev/shop/.claude/settings.local.json");
  for (const char* text : {R"({"hooksConfig": {"enabled": "$X"}})", R"({"hooks": null})"}) {
    host_.AddFile("/home/dev/shop/src/.gemini/settings.json", text);
    ExpectRefusal({"gemini"}, "hooks");
  }
}

TEST_F(ProfileTest, CodexsCustomProviderComesFromItsConfiguration) {
  host_.AddFile(
      "/home/dev/.codex/config.toml",
      "[model_providers.p]\nbase_url = 'http://p.test/v1'\nenv_key = 'P_KEY'\n[mcp_servers.m]");
  Launch({"codex", "exec", "-c", "model_provider=p"});
  EXPECT_EQ(spec_.provider.base_url, "http://p.test/v1");
  EXPECT_THAT(spec_.provider.key_variables, testing::ElementsAre("P_KEY"));
  EXPECT_THAT(spec_.mcp_servers, testing::ElementsAre("m"));
  EXPECT_EQ(spec_.argv.back(), "exec");
}

TEST_F(ProfileTest, AnAgentKeepsItsOwnSandboxWhenItHasNoOther) {
  const auto turned_off = testing::Contains("sandbox_mode=\"danger-full-access\"");
  EXPECT_THAT(Launch({"codex"}).spec.argv, turned_off);
  EXPECT_THAT(Launch({"codex"}, Tier::kNone).spec.argv, testing::Not(turned_off));
  EXPECT_FALSE(
      Json::parse(Launch({"claude"}, Tier::kNone).files["settings.json"]).contains("sandbox"));
}

TEST_F(ProfileTest, GeminiIsAskedOnlyWhenAPersonCanAnswer) {
  const auto attended = [&](Arguments argv) {
    return kGemini.is_attended(Launch(std::move(argv)).spec);
  };
  EXPECT_TRUE(attended({"gemini", "-m", "pro", "--yolo", "-i", "hello"}));
  EXPECT_FALSE(attended({"gemini", "--prompt=go"}));
  EXPECT_FALSE(attended({"gemini", "--yolo", "go"}));
  environment_["CI"] = "true";
  EXPECT_FALSE(attended({"gemini"}));
}

TEST_F(ProfileTest, WhatSettingsReferToIsATrigger) {
  host_.AddFile(
      "/s/.claude/settings.json",
      R"({"statusLine": {"command": "sh ~/.claude/mine/line"}, "a": "~/.claude/projects/**"})");
  const StateLayout layout(kClaude, host_, "/s/.claude");
  const Node file{NodeKind::kFile, 0, 0600};
  EXPECT_EQ(layout.RoleOf("mine", {}), Role::kTrigger);
  EXPECT_EQ(layout.RoleOf("other", {NodeKind::kFile, 0, 0700}), Role::kTrigger);
  EXPECT_EQ(layout.RoleOf("settings.local.json", file), Role::kTrigger);
  EXPECT_EQ(layout.RoleOf("projects", {}), Role::kState);
  EXPECT_EQ(layout.RoleOf(".credentials.json", file), Role::kState);
  EXPECT_EQ(layout.RoleOf("shell-snapshots", {}), Role::kDisposable);
}

}  // namespace
}  // namespace agentjail::agents
