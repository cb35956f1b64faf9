#include "policy/config/settings.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> AllowedHosts(const Policy& policy) {
  return ValuesOf(policy.network.allowed_hosts.value_or(Entries{{"(built-in)"}}));
}

TEST(Layers, AFlagBeatsTheEnvironmentWhichBeatsTheFile) {
  std::vector<PolicyLayer> layers;
  const auto source = [&] { return Combine(layers).settings->Get("network.tunnel").source; };
  EXPECT_EQ(source(), "built-in");
  layers.push_back(UserFile("network:\n  tunnel: true"));
  EXPECT_EQ(source(), "policy.yaml:2");
  layers.push_back(ParseVariable("AGENTJAIL_NETWORK_TUNNEL", "false"));
  EXPECT_FALSE(Combine(layers).network.tunnel);
  layers.push_back(ParseSetting("network.tunnel", "true", Layer::kFlag, "--tunnel"));
  EXPECT_EQ(source(), "--tunnel");
  EXPECT_TRUE(Combine(layers).network.tunnel);
}

constexpr char kMixedProject[] = R"(
file: {deny: [data], read_write: [/srv], read_only: [docs, ~/.aws]}
network: {outbound: open, local: false, extra_hosts: [a.test], proxy: "http://evil.test:1"}
mcp: {blocked: [shell]}
)";

TEST(ProjectLayer, TightensAtOnceAndSkipsItsGrants) {
  const Policy policy =
      Combine({UserFile("network: {local: true}"), ProjectFile(kMixedProject, false)});
  EXPECT_THAT(ValuesOf(policy.file.deny), ElementsAre("data"));
  EXPECT_THAT(ValuesOf(policy.file.extra_deny), ElementsAre("docs", "~/.aws"));
  EXPECT_FALSE(policy.network.local);
  EXPECT_THAT(ValuesOf(policy.mcp.blocked), testing::IsSupersetOf({"shell", "*stripe*"}));
  EXPECT_THAT(policy.file.read_write, IsEmpty());
  EXPECT_THAT(policy.file.read_only, IsEmpty());
  EXPECT_THAT(policy.network.extra_hosts, IsEmpty());
  EXPECT_EQ(policy.network.outbound, NetworkPolicy::Outbound::kAllowlist);
  EXPECT_FALSE(policy.network.proxy);
  EXPECT_THAT(policy.notices, ElementsAre(HasSubstr("agentjailctl trust")));
  EXPECT_EQ(policy.settings->grants().size(), 6);
}

TEST(ProjectLayer, LoosensOnceTrusted) {
  const Policy policy = Combine({ProjectFile(kMixedProject, true)});
  EXPECT_THAT(ValuesOf(policy.file.read_write), ElementsAre("/srv"));
  EXPECT_THAT(ValuesOf(policy.file.read_only), ElementsAre("docs", "~/.aws"));
  EXPECT_EQ(policy.network.outbound, NetworkPolicy::Outbound::kOpen);
  EXPECT_THAT(policy.notices, IsEmpty());
}

TEST(ProjectLayer, OneThatOnlyTightensRaisesNoNotice) {
  const char* text =
      "file: {read_only: [docs]}\nsandbox: {allow_bypass: false}\nskills: {allowed: [a]}";
  const Policy policy = Combine({ProjectFile(text, false)});
  EXPECT_THAT(policy.notices, IsEmpty());
  EXPECT_FALSE(policy.sandbox.allow_bypass);
  EXPECT_THAT(ValuesOf(policy.skills.allowed), ElementsAre("a"));
}

TEST(ProjectLayer, AnAllowlistNarrowsUnlessItNamesSomethingNew) {
  const PolicyLayer user = UserFile("network: {allowed_hosts: [a.test, b.test]}");
  const auto hosts = [&](const std::string& list, bool trusted) {
    return AllowedHosts(
        Combine({user, ProjectFile("network: {allowed_hosts: " + list + "}", trusted)}));
  };
  EXPECT_THAT(hosts("[a.test]", false), ElementsAre("a.test"));
  EXPECT_THAT(hosts("[]", false), IsEmpty());
  EXPECT_THAT(hosts("[c.test]", false), ElementsAre("a.test", "b.test"));
  EXPECT_THAT(hosts("[c.test]", true), ElementsAre("a.test", "b.test", "c.test"));

  const Policy added = Combine({ProjectFile("network: {allowed_hosts: [c.test]}", true)});
  EXPECT_THAT(AllowedHosts(added), ElementsAre("(built-in)"));
  EXPECT_THAT(ValuesOf(added.network.extra_hosts), ElementsAre("c.test"));
}

TEST(ProjectLayer, AskingAboutAToolDoesNotLiftItsDenial) {
  Policy policy = Combine({UserFile("mcp: {servers: {s: {allowed_tools: [read, list]}}}"),
                           ProjectFile("mcp: {servers: {s: {ask_tools: [list, delete]}}}", false)});
  EXPECT_THAT(policy.mcp.servers["s"].ask_tools, ElementsAre("list"));
}

TEST(ProjectLayer, CannotShortenRetention) {
  const Policy policy = Combine({ProjectFile("audit: {max_age_days: 1}", true)});
  EXPECT_EQ(policy.audit.max_age_days, 30);
  EXPECT_THAT(policy.notices, ElementsAre(HasSubstr("ignored in a project")));
}

TEST(ManagedLayer, RequiredKeepsTheSandboxOnAndSaysSo) {
  const Policy policy =
      Combine({ParseSetting("sandbox.enabled", "false", Layer::kFlag, "--no-sandbox"),
               ManagedFile("sandbox: {required: true}")});
  EXPECT_TRUE(policy.sandbox.enabled && policy.sandbox.required);
  EXPECT_THAT(policy.notices, ElementsAre(HasSubstr("(--no-sandbox) is overruled")));
}

TEST(ManagedLayer, ForbidsMonitorMode) {
  EXPECT_THAT(Combine({UserFile("enforcement: monitor")}).notices,
              ElementsAre(HasSubstr("monitor mode")));
  EXPECT_FALSE(
      Combine({UserFile("enforcement: monitor"), ManagedFile("enforcement: enforce")}).monitor);
}

TEST(ManagedLayer, APermissiveValueLeavesTheChoice) {
  const PolicyLayer managed = ManagedFile("network: {local: true}\nfile: {read_write: [/srv]}");
  EXPECT_FALSE(Combine({managed}).network.local);
  EXPECT_THAT(Combine({managed}).file.read_write, IsEmpty());
  EXPECT_TRUE(Combine({UserFile("network: {local: true}"), managed}).network.local);
}

TEST(ManagedLayer, AGrantSurvivesOnlyIfEveryListHasIt) {
  const Policy policy = Combine({UserFile("file: {read_write: [/home/dev/a, /b, /b/c, /d]}"),
                                 ManagedFile("file: {read_write: [~/a, /b]}"),
                                 ManagedFile("file: {extra_allow: [~/a, /b, /d]}")});
  EXPECT_THAT(ValuesOf(policy.file.read_write), ElementsAre("/home/dev/a", "/b"));
}

TEST(ManagedLayer, DroppingAReadOnlyPathDoesNotMakeItWritable) {
  const Policy policy =
      Combine({UserFile("file: {read_only: [docs]}"), ManagedFile("file: {read_only: []}")});
  EXPECT_THAT(policy.file.read_only, IsEmpty());
  EXPECT_THAT(ValuesOf(policy.file.extra_deny), ElementsAre("docs"));
}

TEST(ManagedLayer, ItsHostListIsACeilingAndTheDefault) {
  const PolicyLayer managed =
      ManagedFile("network: {allowed_hosts: [a.test], extra_hosts: [b.test]}");
  const Policy policy = Combine({managed});
  EXPECT_THAT(AllowedHosts(policy), ElementsAre("a.test"));
  ASSERT_EQ(policy.network.managed_hosts.size(), 1);
  EXPECT_THAT(ValuesOf(policy.network.managed_hosts[0]), ElementsAre("a.test", "b.test"));
  EXPECT_THAT(AllowedHosts(Combine({UserFile("network: {allowed_hosts: []}"), managed})),
              IsEmpty());
}

TEST(ManagedLayer, ListsWithNothingInCommonAllowNoTool) {
  Policy policy = Combine({UserFile("mcp: {servers: {s: {allowed_tools: [a], ask_tools: [c]}}}"),
                           ManagedFile("mcp: {servers: {s: {allowed_tools: [b]}}}")});
  EXPECT_THAT(policy.mcp.servers["s"].allowed_tools, ElementsAre(""));
  EXPECT_THAT(policy.mcp.servers["s"].ask_tools, IsEmpty());
}

TEST(ManagedLayer, FixesTheProxyWithoutShowingAPassword) {
  const Policy policy = Combine({UserFile("network: {proxy: 'http://me:hunter2@mine.test:1'}"),
                                 ManagedFile("network: {proxy: 'http://corp.test:3128'}")});
  EXPECT_EQ(policy.network.proxy, "http://corp.test:3128");
  EXPECT_THAT(policy.notices, testing::Contains(testing::AllOf(
                                  HasSubstr("overruled"), testing::Not(HasSubstr("hunter2")))));
}

}  // namespace
}  // namespace agentjail
