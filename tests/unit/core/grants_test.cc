#include "policy/evidence/grants.h"

#include <gmock/gmock.h>

#include "tests/unit/core/machine.h"

namespace agentjail {
namespace {

class Grants : public testing::Test {
 protected:
  void Refused(const std::string& path, Access wanted = Access::kWrite) {
    planner_.AddPath(machine_.Resolve(), path, wanted, 1);
  }
  void RefusedHost(const std::string& host, std::optional<uint16_t> port = 443) {
    planner_.AddHost(host, JudgeHost(machine_.Resolve(), host, port), 1);
  }
  std::vector<std::string> Lines() const {
    std::vector<std::string> lines;
    for (const SuggestedGrant& grant : planner_.Grants()) {
      lines.push_back(grant.kind + " " + grant.value + " " + std::to_string(grant.refusals));
    }
    return lines;
  }

  Machine machine_;
  GrantPlanner planner_{machine_.host};
};

TEST_F(Grants, OneGrantCoversWhatLiesBeneathItAndWritingCoversReading) {
  machine_.host.AddFile("/srv/data/old").AddFile("/srv/data-b/x");
  Refused("/srv/data/old", Access::kRead);
  Refused("/srv/data/new");
  Refused("/srv/data/deep/new");
  Refused("/srv/data-b/x", Access::kRead);
  EXPECT_THAT(Lines(), testing::ElementsAre("write /srv/data 3", "read /srv/data-b/x 1"));
}

TEST_F(Grants, ThreeEntriesBecomeTheirDirectoryUnlessItHoldsASecret) {
  machine_.host.AddFile("/srv/keys/tls.key");
  for (const std::string name : {"a", "b", "c"}) {
    for (const std::string directory : {"/srv/docs/", "/srv/keys/", "/home/dev/"}) {
      machine_.host.AddFile(directory + name);
      Refused(directory + name);
    }
  }
  EXPECT_THAT(Lines(), testing::ElementsAre("write /home/dev/a 1", "write /home/dev/b 1",
                                            "write /home/dev/c 1", "write /srv/docs 3",
                                            "write /srv/keys/a 1", "write /srv/keys/b 1",
                                            "write /srv/keys/c 1"));
}

TEST_F(Grants, NoneIsForASecretOrATrigger) {
  machine_.host.AddFile("/home/dev/other/.git/hooks/pre-commit").AddFile("/srv/app/.env");
  machine_.host.AddLink("/srv/innocent", "/home/dev/.ssh/id_rsa").AddFile("/srv/private/a");
  machine_.host.Add("/srv/docker.sock", NodeKind::kSocket);
  machine_.policy.file.deny = {{"/srv/private"}};
  const std::vector<std::string> paths = {"/home/dev/.ssh/id_rsa",
                                          "/home/dev/.ssh/new",
                                          "/home/dev/.bashrc",
                                          "/home/dev/.local/bin/ls",
                                          "/home/dev/.local",
                                          "/home/dev/.gitconfig",
                                          "/home/dev/.claude/settings.json",
                                          "/home/dev/.agentjail/policy.yaml",
                                          "/home/dev/shop/.git/hooks/pre-push",
                                          "/home/dev/other",
                                          "/home/dev/other/.git/hooks/pre-commit",
                                          "/home/dev/.config/autostart/a.desktop",
                                          "/home/dev",
                                          "/",
                                          "/etc/profile",
                                          "/usr/bin/git",
                                          "/srv/app/.env",
                                          "/srv/app",
                                          "/srv/innocent",
                                          "/srv/docker.sock",
                                          "/srv/private/a",
                                          "/srv/*",
                                          "/srv/a\nb"};
  for (const std::string& path : paths) {
    Refused(path);
    EXPECT_THAT(Lines(), testing::IsEmpty()) << path;
  }
  EXPECT_EQ(planner_.Withheld().size(), paths.size() - 1);  // The link counts as its target.
}

TEST_F(Grants, ANewFileBesideATriggerGetsNoGrantOfItsDirectory) {
  machine_.host.AddFile("/home/dev/other/.git/config");
  Refused("/home/dev/other/out/log.txt");
  Refused("/home/dev/notes/today.md");
  EXPECT_THAT(Lines(),
              testing::ElementsAre("write /home/dev/notes 1", "write /home/dev/other/out 1"));
  EXPECT_FALSE(planner_.Grants()[0].exists);
}

TEST_F(Grants, HostsAreExactAndNeverMetadataOrBlocked) {
  machine_.policy.network.blocked_hosts = {{"bad.example"}};
  for (const char* host :
       {"a.example", "b.example", "bad.example", "169.254.169.254", "pypi.org"}) {
    RefusedHost(host);
  }
  RefusedHost("a.example", 80);
  RefusedHost("localhost", 5432);
  EXPECT_THAT(Lines(), testing::ElementsAre("host a.example 2", "host b.example 1", "port 5432 1"));
  EXPECT_EQ(planner_.Withheld().size(), 2);
}

}  // namespace
}  // namespace agentjail
