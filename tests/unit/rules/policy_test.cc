#include <gmock/gmock.h>

#include "policy/files/judge_path.h"
#include "policy/rules/rule_set.h"
#include "tests/unit/rules/scene.h"

namespace agentjail {
namespace {

using enum Verdict;
using Call = v1::ToolCall;

Decision CallMcp(const Scene& scene, const char* server, const char* tool) {
  Call call;
  call.set_kind(Call::MCP);
  call.set_mcp_server(server);
  call.set_mcp_tool(tool);
  return scene.Judge(call);
}

TEST(DisabledRules, SilenceAllButTheLockedOnes) {
  Scene scene;
  scene.policy.disabled_rules = {{"*"}};
  EXPECT_EQ(scene.Resolve().Run("sudo id").verdict, kDeny);
  scene.policy.disabled_rules = {{"*/*"}};
  EXPECT_EQ(scene.Resolve().Run("sudo id").verdict, kAllow);
  EXPECT_EQ(scene.Run("agentjailctl trust").verdict, kDeny);
  EXPECT_EQ(scene.Run("pkill agentjail").verdict, kDeny);
  EXPECT_EQ(scene.Use(Call::WRITE, "~/.agentjail/policy.yaml").verdict, kDeny);
  scene.policy.enabled_rules = {{"command_policy/no-sudo", "managed", Layer::kManaged}};
  EXPECT_EQ(scene.Resolve().Run("sudo id").verdict, kDeny);
}

TEST(DisabledRules, LeaveTheWeakerRuleBehindAStrongerOne) {
  Scene scene;
  scene.policy.disabled_rules = {{"command_policy/no-git-push-force"}};
  EXPECT_EQ(scene.Resolve().Run("git push -f origin main").verdict, kAsk);
}

TEST(OptInRules, ApplyOnceEnabled) {
  Scene scene;
  EXPECT_EQ(scene.Run("eval ls").verdict, kAllow);
  scene.policy.enabled_rules = {{"library/no-shell-eval/*"}};
  EXPECT_EQ(scene.Resolve().Run("eval ls").verdict, kDeny);
}

TEST(ExtraBlock, MatchesCommandsAndNotData) {
  Scene scene;
  scene.policy.blocked_commands = {
      {"^terraform\\s+apply"}, {"--no-verify"}, {"yes.*\\| *apt"}, {"echo stop"}};
  scene.Resolve();
  for (const char* command : {"cd x && env A=1 /bin/terraform  apply", "git commit --no-verify",
                              "yes | apt upgrade", "echo stop now"}) {
    EXPECT_EQ(scene.Run(command).rule, "command_policy/extra-block") << command;
  }
  for (const char* command : {"echo terraform apply", "git commit -m 'no --no-verify'",
                              "timeout 9 git commit -m 'no --no-verify'", "yes; apt upgrade"}) {
    EXPECT_EQ(scene.Run(command).verdict, kAllow) << command;
  }
}

TEST(Web, RefusesOnlyBlockedHosts) {
  Scene scene;
  scene.policy.blocked_web = {{"*.Bad.test"}};
  scene.Resolve();
  const auto fetch = [&](const char* url) {
    Call call;
    call.set_kind(Call::FETCH);
    call.add_urls(url);
    return scene.Judge(call).verdict;
  };
  for (const char* url : {"https://a.b.bad.test/", "HTTP://me@A.BAD.test.:8080", "a.bad.test/x",
                          "https://a.bad.test\\@good.test/", "https://a.b%61d.test/"}) {
    EXPECT_EQ(fetch(url), kDeny) << url;
  }
  EXPECT_EQ(fetch("https://unlisted.test/a.bad.test"), kAllow);
  EXPECT_EQ(fetch("https://a.bad.test@good.test/"), kAllow);
}

TEST(Mcp, AsksWithoutAListAndDeniesWithOne) {
  Scene scene;
  scene.spec.mcp_servers = {"own"};
  EXPECT_EQ(CallMcp(scene, "other", "x").verdict, kAsk);
  scene.policy.mcp.allowed = {{"git*"}, {"stripe"}};
  scene.Resolve();
  EXPECT_EQ(CallMcp(scene, "other", "x").verdict, kDeny);
  EXPECT_EQ(CallMcp(scene, "github", "x").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(scene, "own", "x").verdict, kAllow);
  EXPECT_EQ(CallMcp(scene, "stripe", "x").rule, "mcp_policy/blocked");
  scene.policy.mcp.managed_allowed = {{{"gitlab"}}};
  EXPECT_EQ(CallMcp(scene.Resolve(), "own", "x").verdict, kDeny);
}

TEST(Mcp, KnowsANameHoweverTheAgentPunctuatesIt) {
  Scene scene;
  scene.spec.mcp_servers = {"my-db", "claude.ai Mail"};
  scene.policy.mcp.blocked = {{"old.*"}};
  scene.policy.mcp.servers["my-db"].blocked_tools = {"wipe-all", "drop_*"};
  scene.Resolve();
  EXPECT_EQ(CallMcp(scene, "my_db", "get").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(scene, "claude_ai_Mail", "get").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(scene, "mydb", "get").rule, "mcp_policy/unknown");
  EXPECT_EQ(CallMcp(scene, "old_db", "get").rule, "mcp_policy/blocked");
  EXPECT_THAT(CallMcp(scene, "my_db", "wipe_all").reason, testing::HasSubstr("my-db/wipe_all"));
  EXPECT_EQ(CallMcp(scene, "my_db", "drop_table").rule, "mcp_policy/tool_blocked");
}

TEST(Mcp, FindsTheServerInANameJoinedByAHyphen) {
  Scene scene;
  scene.spec.mcp_servers = {"db", "db-prod", "github-mcp-server"};
  scene.policy.mcp.allowed = {{"team-*"}};
  scene.policy.mcp.servers["db-prod"].blocked_tools = {"wipe-all"};
  scene.Resolve();
  const std::pair<std::string, const char*> rows[] = {
      {"github-mcp-server-list_issues", "mcp_policy/allowed"},
      {"db-wipe-all", "mcp_policy/allowed"},
      {"db-get-billing-address", "mcp_policy/allowed"},
      {"team-notes-search", "mcp_policy/allowed"},
      {"db-prod-wipe-all", "mcp_policy/tool_blocked"},
      {"team-stripe-refund", "mcp_policy/blocked"},
      {"github-other-list", "mcp_policy/unknown"},
  };
  for (const auto& [tool, rule] : rows) {
    Call call;
    call.set_kind(Call::MCP);
    call.set_tool(tool);
    call.set_mcp_server(tool.substr(0, tool.find('-')));
    call.set_mcp_tool(tool.substr(tool.find('-') + 1));
    EXPECT_EQ(scene.Judge(call).rule, rule) << tool;
  }
}

TEST(FileTools, AgreeWithTheKernelInASandbox) {
  Scene scene;
  scene.spec.id = "launch";
  scene.host.AddFile("/home/dev/.ssh/id.pub").AddFile("/home/dev/notes").AddFile("/srv/x");
  scene.host.AddFile("/home/dev/project/data/x").AddLink("/home/dev/project/k", "../.ssh");
  scene.policy.file.deny = {{"data"}};
  scene.Resolve();
  for (const std::string path :
       {"/home/dev/.ssh/id.pub", "/home/dev/notes", "/srv/x", "/tmp/x", "/home/dev/project/data/x",
        "/home/dev/project/k/id.pub", "/home/dev/project/new", "/etc/hosts"}) {
    for (const Access access : {Access::kRead, Access::kWrite}) {
      const bool allowed = JudgePath(scene.spec, scene.host, path, access).allowed;
      EXPECT_EQ(scene.Use(access == Access::kRead ? Call::READ : Call::WRITE, path).verdict,
                allowed ? kAllow : kDeny)
          << path;
    }
  }
  EXPECT_THAT(scene.Use(Call::WRITE, "../notes").reason,
              testing::HasSubstr("agentjailctl allow write /home/dev/notes"));
}

TEST(Paths, AreJudgedThroughLinksExceptWhenTheLinkIsRemoved) {
  Scene scene;
  scene.host.AddFile("/home/dev/.aws/credentials").AddLink("/home/dev/project/up", "..");
  scene.Resolve();
  EXPECT_EQ(scene.Run("cat up/.aws/credentials").verdict, kDeny);
  EXPECT_EQ(scene.Run("rm -rf up/").verdict, kDeny);
  EXPECT_EQ(scene.Run("rm -rf up").verdict, kAllow);
}

TEST(Paths, AGrantOpensWhatItNamesAndNoMore) {
  Scene scene;
  scene.host.AddFile("/home/dev/.aws/config")
      .AddFile("/home/dev/lib/out/x")
      .AddFile("/home/dev/p/x");
  scene.policy.file.read_only = {{"~/.aws/config"}};
  scene.policy.file.read_write = {{"~/lib"}};
  scene.policy.file.deny = {{"~/p"}};
  scene.Resolve();
  EXPECT_EQ(scene.Run("cat ~/.aws/config; rm -rf ~/lib/out").verdict, kAllow);
  EXPECT_EQ(scene.Use(Call::READ, "~/.aws/config").verdict, kAllow);
  for (const char* command : {"cat ~/.aws/credentials", "rm -rf ~/lib", "cat ~/p/x"}) {
    EXPECT_EQ(scene.Run(command).verdict, kDeny) << command;
  }
}

TEST(Paths, HomeAndTheProjectOutrankWhereTheyLie) {
  for (const std::string home : {"/tmp/home", "/var/lib/ci"}) {
    Scene scene;
    scene.spec.home = home;
    scene.spec.state_directory = home + "/.agentjail";
    scene.spec.directory = scene.spec.project = home + "/project";
    scene.host.AddDirectory(scene.spec.project);
    EXPECT_EQ(scene.Resolve().Run("rm -rf build; touch x").verdict, kAllow) << home;
    EXPECT_EQ(scene.Run("rm -rf ~/Documents").verdict, kDeny) << home;
  }
}

TEST(Permish, ApprovesOnlyLinesOfSafeCalls) {
  Scene scene;
  for (const char* line : {"permish -- ls *.c", "permish --write -- make --net", "permish ls 'a b'",
                           "permish -- a && permish --write -- b | permish -- c"}) {
    EXPECT_TRUE(scene.Run(line).approve) << line;
  }
  for (const char* line : {"",
                           "permish",
                           "permish --net -- a",
                           "permish --ful -- a",
                           "permish --write-path / -- a",
                           "permish '--full' a",
                           "permish {--full,a}",
                           "permish *",
                           "permish -- a > b",
                           "permish -- a $(b)",
                           "permish -- a $X",
                           "permish -- a; b",
                           "permish -- a &",
                           "./permish -- a",
                           "PATH=. permish -- a",
                           "(permish -- a)",
                           "permish -- a <<< b",
                           "permish -- git push",
                           "permish -- a\n'",
                           "permish --read-any -- a"}) {
    EXPECT_FALSE(scene.Run(line).approve) << line;
  }
  scene.spec.id = "launch";
  EXPECT_TRUE(scene.Run("permish --read-any --write -- a").approve);
  scene.policy.permish_safe_flags = {{{"--net", "policy.yaml:1", Layer::kUser}}};
  EXPECT_TRUE(scene.Resolve().Run("permish --net -- a").approve);
  EXPECT_FALSE(scene.Run("permish --write -- a").approve);
}

}  // namespace
}  // namespace agentjail
