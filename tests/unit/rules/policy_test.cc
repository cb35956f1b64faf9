#include <gmock/gmock.h>

#include "policy/files/judge_path.h"
#include "policy/rules/rule_set.h"
#include "tests/unit/rules/fake_machine.h"

namespace agentjail {
namespace {

using enum Verdict;
using Call = v1::ToolCall;

Decision CallMcp(const FakeMachine& machine, const char* server, const char* tool) {
  Call call;
  call.set_kind(Call::MCP);
  call.set_mcp_server(server);
  call.set_mcp_tool(tool);
  return machine.Judge(call);
}

TEST(DisabledRules, SilenceAllButTheLockedOnes) {
  FakeMachine machine;
  machine.policy.disabled_rules = {{"*"}};
  EXPECT_EQ(machine.Resolve().Run("sudo id").verdict, kDeny);
  machine.policy.disabled_rules = {{"*/*"}};
  EXPECT_EQ(machine.Resolve().Run("sudo id").verdict, kAllow);
  EXPECT_EQ(machine.Run("agentjailctl trust").verdict, kDeny);
  EXPECT_EQ(machine.Run("pkill agentjail").verdict, kDeny);
  EXPECT_EQ(machine.Use(Call::WRITE, "~/.agentjail/policy.yaml").verdict, kDeny);
  machine.policy.enabled_rules = {{"command_policy/no-sudo", "managed", Layer::kManaged}};
  EXPECT_EQ(machine.Resolve().Run("sudo id").verdict, kDeny);
}

TEST(DisabledRules, LeaveTheWeakerRuleBehindAStrongerOne) {
  FakeMachine machine;
  machine.policy.disabled_rules = {{"command_policy/no-git-push-force"}};
  EXPECT_EQ(machine.Resolve().Run("git push -f origin main").verdict, kAsk);
}

TEST(OptInRules, ApplyOnceEnabled) {
  FakeMachine machine;
  EXPECT_EQ(machine.Run("eval ls").verdict, kAllow);
  machine.policy.enabled_rules = {{"library/no-shell-eval/*"}};
  EXPECT_EQ(machine.Resolve().Run("eval ls").verdict, kDeny);
}

TEST(ExtraBlock, MatchesCommandsAndNotData) {
  FakeMachine machine;
  machine.policy.blocked_commands = {
      {"^terraform\\s+apply"}, {"--no-verify"}, {"yes.*\\| *apt"}, {"echo stop"}};
  machine.Resolve();
  for (const char* command : {"cd x && env A=1 /bin/terraform  apply", "git commit --no-verify",
                              "yes | apt upgrade", "echo stop now"}) {
    EXPECT_EQ(machine.Run(command).rule, "command_policy/extra-block") << command;
  }
  for (const char* command : {"echo terraform apply", "git commit -m 'no --no-verify'",
                              "timeout 9 git commit -m 'no --no-verify'", "yes; apt upgrade"}) {
    EXPECT_EQ(machine.Run(command).verdict, kAllow) << command;
  }
}

TEST(Web, RefusesOnlyBlockedHosts) {
  FakeMachine machine;
  machine.policy.blocked_web = {{"*.Bad.test"}};
  machine.Resolve();
  const auto fetch = [&](const char* url) {
    Call call;
    call.set_kind(Call::FETCH);
    call.add_urls(url);
    return machine.Judge(call).verdict;
  };
  for (const char* url : {"https://a.b.bad.test/", "HTTP://me@A.BAD.test.:8080", "a.bad.test/x",
                          "https://a.bad.test\\@good.test/", "https://a.b%61d.test/"}) {
    EXPECT_EQ(fetch(url), kDeny) << url;
  }
  EXPECT_EQ(fetch("https://unlisted.test/a.bad.test"), kAllow);
  EXPECT_EQ(fetch("https://a.bad.test@good.test/"), kAllow);
}

TEST(Mcp, AsksWithoutAListAndDeniesWithOne) {
  FakeMachine machine;
  machine.spec.mcp_servers = {"own"};
  EXPECT_EQ(CallMcp(machine, "other", "x").verdict, kAsk);
  machine.policy.mcp.allowed = {{"git*"}, {"stripe"}};
  machine.Resolve();
  EXPECT_EQ(CallMcp(machine, "other", "x").verdict, kDeny);
  EXPECT_EQ(CallMcp(machine, "github", "x").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(machine, "own", "x").verdict, kAllow);
  EXPECT_EQ(CallMcp(machine, "stripe", "x").rule, "mcp_policy/blocked");
  machine.policy.mcp.managed_allowed = {{{"gitlab"}}};
  EXPECT_EQ(CallMcp(machine.Resolve(), "own", "x").verdict, kDeny);
}

TEST(Mcp, KnowsANameHoweverTheAgentPunctuatesIt) {
  FakeMachine machine;
  machine.spec.mcp_servers = {"my-db", "claude.ai Mail"};
  machine.policy.mcp.blocked = {{"old.*"}};
  machine.policy.mcp.servers["my-db"].blocked_tools = {"wipe-all", "drop_*"};
  machine.Resolve();
  EXPECT_EQ(CallMcp(machine, "my_db", "get").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(machine, "claude_ai_Mail", "get").rule, "mcp_policy/allowed");
  EXPECT_EQ(CallMcp(machine, "mydb", "get").rule, "mcp_policy/unknown");
  EXPECT_EQ(CallMcp(machine, "old_db", "get").rule, "mcp_policy/blocked");
  EXPECT_THAT(CallMcp(machine, "my_db", "wipe_all").reason, testing::HasSubstr("my-db/wipe_all"));
  EXPECT_EQ(CallMcp(machine, "my_db", "drop_table").rule, "mcp_policy/tool_blocked");
}

TEST(Mcp, FindsTheServerInANameJoinedByAHyphen) {
  FakeMachine machine;
  machine.spec.mcp_servers = {"db", "db-prod", "github-mcp-server"};
  machine.policy.mcp.allowed = {{"team-*"}};
  machine.policy.mcp.servers["db-prod"].blocked_tools = {"wipe-all"};
  machine.Resolve();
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
    EXPECT_EQ(machine.Judge(call).rule, rule) << tool;
  }
}

TEST(FileTools, AgreeWithTheKernelInASandbox) {
  FakeMachine machine;
  machine.spec.id = "launch";
  machine.host.AddFile("/home/dev/.ssh/id.pub").AddFile("/home/dev/notes").AddFile("/srv/x");
  machine.host.AddFile("/home/dev/project/data/x").AddLink("/home/dev/project/k", "../.ssh");
  machine.policy.file.deny = {{"data"}};
  machine.Resolve();
  for (const std::string path :
       {"/home/dev/.ssh/id.pub", "/home/dev/notes", "/srv/x", "/tmp/x", "/home/dev/project/data/x",
        "/home/dev/project/k/id.pub", "/home/dev/project/new", "/etc/hosts"}) {
    for (const Access access : {Access::kRead, Access::kWrite}) {
      const bool allowed = JudgePath(machine.spec, machine.host, path, access).allowed;
      EXPECT_EQ(machine.Use(access == Access::kRead ? Call::READ : Call::WRITE, path).verdict,
                allowed ? kAllow : kDeny)
          << path;
    }
  }
  EXPECT_THAT(machine.Use(Call::WRITE, "../notes").reason,
              testing::HasSubstr("agentjailctl allow write /home/dev/notes"));
}

TEST(Paths, AreJudgedThroughLinksExceptWhenTheLinkIsRemoved) {
  FakeMachine machine;
  machine.host.AddFile("/home/dev/.aws/credentials").AddLink("/home/dev/project/up", "..");
  machine.Resolve();
  EXPECT_EQ(machine.Run("cat up/.aws/credentials").verdict, kDeny);
  EXPECT_EQ(machine.Run("rm -rf up/").verdict, kDeny);
  EXPECT_EQ(machine.Run("rm -rf up").verdict, kAllow);
}

TEST(Paths, AGrantOpensWhatItNamesAndNoMore) {
  FakeMachine machine;
  machine.host.AddFile("/home/dev/.aws/config")
      .AddFile("/home/dev/lib/out/x")
      .AddFile("/home/dev/p/x");
  machine.policy.file.read_only = {{"~/.aws/config"}};
  machine.policy.file.read_write = {{"~/lib"}};
  machine.policy.file.deny = {{"~/p"}};
  machine.Resolve();
  EXPECT_EQ(machine.Run("cat ~/.aws/config; rm -rf ~/lib/out").verdict, kAllow);
  EXPECT_EQ(machine.Use(Call::READ, "~/.aws/config").verdict, kAllow);
  for (const char* command : {"cat ~/.aws/credentials", "rm -rf ~/lib", "cat ~/p/x"}) {
    EXPECT_EQ(machine.Run(command).verdict, kDeny) << command;
  }
}

TEST(Paths, HomeAndTheProjectOutrankWhereTheyLie) {
  for (const std::string home : {"/tmp/home", "/var/lib/ci"}) {
    FakeMachine machine;
    machine.spec.home = home;
    machine.spec.state_directory = home + "/.agentjail";
    machine.spec.directory = machine.spec.project = home + "/project";
    machine.host.AddDirectory(machine.spec.project);
    EXPECT_EQ(machine.Resolve().Run("rm -rf build; touch x").verdict, kAllow) << home;
    EXPECT_EQ(machine.Run("rm -rf ~/Documents").verdict, kDeny) << home;
  }
}

TEST(Permish, ApprovesOnlyLinesOfSafeCalls) {
  FakeMachine machine;
  for (const char* line : {"permish -- ls *.c", "permish --write -- make --net", "permish ls 'a b'",
                           "permish -- a && permish --write -- b | permish -- c"}) {
    EXPECT_TRUE(machine.Run(line).approve) << line;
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
    EXPECT_FALSE(machine.Run(line).approve) << line;
  }
  machine.spec.id = "launch";
  EXPECT_TRUE(machine.Run("permish --read-any --write -- a").approve);
  machine.policy.permish_safe_flags = {{{"--net", "policy.yaml:1", Layer::kUser}}};
  EXPECT_TRUE(machine.Resolve().Run("permish --net -- a").approve);
  EXPECT_FALSE(machine.Run("permish --write -- a").approve);
}

}  // namespace
}  // namespace agentjail
