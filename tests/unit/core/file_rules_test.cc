#include <gtest/gtest.h>

#include "base/error.h"
#include "tests/unit/core/machine.h"

namespace agentjail {
namespace {

Entry Managed(std::string path) { return {std::move(path), "managed.yaml:1", Layer::kManaged}; }

TEST(FileRules, DenyWinsATieAndAWrittenPathBeatsAGlob) {
  Machine machine;
  machine.host.AddFile("/srv/a.txt").AddFile("/srv/b.txt").AddFile("/srv/c.log");
  machine.policy.file.read_write = {{"/srv/a.txt"}, {"/srv/c.log"}};
  machine.policy.file.deny = {{"/srv/*.txt"}, {"/srv/c.log"}};
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/srv/a.txt"), Access::kWrite);
  EXPECT_EQ(machine.AccessTo("/srv/b.txt"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/srv/c.log"), Access::kNone);
}

TEST(FileRules, AGlobOpensNoSecretAndNothingOpensTheState) {
  Machine machine;
  machine.policy.file.read_write = {{"~/*"}, {"~/.agentjail"}, {"~/.agentjail/rules"}};
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/home/dev/.ssh/id_rsa"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/home/dev/.agentjail/rules/a.yaml"), Access::kNone);
}

TEST(FileRules, ManagedRulesBeatDeeperGrants) {
  Machine machine;
  machine.host.AddFile("/srv/a/open/file").AddFile("/srv/b/open/file");
  machine.policy.file.read_write = {{"/srv/a/open"}, {"/srv/b/open"}};
  machine.policy.file.deny = {Managed("/srv/a")};
  machine.policy.file.extra_deny = {Managed("/srv/b")};
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/srv/a/open/file"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/srv/b/open/file"), Access::kRead);
  EXPECT_EQ(JudgePath(machine.spec, machine.host, "/srv/a/open/file", Access::kRead).remedy, "");
}

TEST(FileRules, ExtraDenyNeverGrantsReading) {
  Machine machine;
  machine.policy.file.extra_deny = {{"~/.ssh"}, {"/srv"}, {"~"}};
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/home/dev/.ssh/id_rsa"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/srv/file"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/home/dev/shop/file"), Access::kRead);
}

TEST(FileRules, DenyingHomeKeepsTheProject) {
  Machine machine;
  machine.host.AddFile("/home/dev/notes");
  machine.policy.file.deny = {{"~"}};
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/home/dev/notes"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/home/dev/shop/file"), Access::kWrite);
  EXPECT_EQ(machine.AccessTo("/home/dev/shop/.git/config"), Access::kRead);
}

TEST(FileRules, NoDenialHidesTheHook) {
  for (const char* path : {"/usr", "/usr/bin/agentjail-hook", "/dev/agentjail", "/bin"}) {
    Machine machine;
    machine.policy.file.deny = {{path}};
    EXPECT_THROW(machine.Resolve(), UserError) << path;
  }
}

TEST(FileRules, PathOpensToolchainsButNoSecret) {
  Machine machine;
  machine.host.AddFile("/srv/sdk/bin/tool").AddFile("/home/dev/.config/nvm/v20/bin/node");
  machine.host.AddFile("/home/dev/.ssh/bin/tool").AddFile("/home/other/bin/tool");
  machine.spec.launch_environment["PATH"] =
      "/srv/sdk/bin:/home/dev/.config/nvm/v20/bin:/home/dev/.ssh/bin:/home/other/bin:/:/home";
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/srv/sdk/lib/library"), Access::kRead);
  EXPECT_EQ(machine.AccessTo("/home/dev/.config/nvm/v20/lib/library"), Access::kRead);
  EXPECT_EQ(machine.AccessTo("/home/dev/.ssh/bin/tool"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/home/other/notes"), Access::kNone);
}

TEST(FileRules, OlderKernelsGetMasksOnTheHostsSockets) {
  Machine machine;
  machine.spec.landlock_abi = 4;
  machine.host.Add("/tmp/tmux-1000/default", NodeKind::kSocket)
      .Add("/run/docker.sock", NodeKind::kSocket);
  machine.host.AddFile("/proc/net/unix",
                       "0: 2 0 1 1 1 7 /tmp/tmux-1000/default\n0: 2 0 1 1 1 8 @abstract\n");
  machine.Resolve();
  EXPECT_EQ(machine.AccessTo("/tmp/tmux-1000/default"), Access::kNone);
  EXPECT_EQ(machine.AccessTo("/run/docker.sock"), Access::kNone);
}

TEST(FileRules, TheRemedyForANewFileNamesItsDirectory) {
  Machine machine;
  machine.host.AddDirectory("/home/dev/my notes");
  machine.Resolve();
  EXPECT_EQ(JudgePath(machine.spec, machine.host, "/home/dev/my notes/a/b", Access::kWrite).remedy,
            "agentjailctl allow write '/home/dev/my notes'");
}

TEST(FindProject, StopsBelowHome) {
  Machine machine;
  machine.host.AddDirectory("/home/dev/.git")
      .AddDirectory("/home/dev/notes")
      .AddDirectory("/home/dev/shop/src");
  EXPECT_EQ(FindProject(machine.host, "/home/dev/shop/src", "/home/dev"), "/home/dev/shop");
  EXPECT_EQ(FindProject(machine.host, "/home/dev/notes", "/home/dev"), "/home/dev/notes");
}

}  // namespace
}  // namespace agentjail
