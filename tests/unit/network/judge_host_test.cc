#include "policy/network/judge_host.h"

#include <gmock/gmock.h>

#include <random>

namespace agentjail {
namespace {

class JudgeHostTest : public testing::Test {
 protected:
  using Outbound = NetworkPolicy::Outbound;

  JudgeHostTest() { spec_.policy = policy_; }

  // "allow", or the rule that refuses.
  static std::string Outcome(const HostVerdict& verdict) {
    return verdict.allowed ? "allow" : verdict.rule;
  }

  std::string Judge(std::string_view host, std::optional<uint16_t> port = 443) const {
    return Outcome(JudgeHost(spec_, host, port));
  }

  std::string JudgeAt(const std::string& host, const char* address, bool own = false) const {
    const HostVerdict named = JudgeHost(spec_, host, 443);
    if (!named.allowed) return named.rule;
    const Address resolved = Address::Parse(address).value_or(Address::V4(0));
    return Outcome(JudgeAddress(spec_, named, {host, 443, resolved, own}));
  }

  std::shared_ptr<Policy> policy_ = std::make_shared<Policy>();
  NetworkPolicy& network_ = policy_->network;
  Spec spec_;
};

TEST_F(JudgeHostTest, EveryBuiltInHostIsAllowed) {
  for (std::string host : BuiltInHosts()) {
    if (host.starts_with('*')) host.replace(0, 1, "cdn");
    EXPECT_EQ(Judge(host), "allow") << host;
  }
}

TEST_F(JudgeHostTest, RefusalNamesItsRemedy) {
  const HostVerdict verdict = JudgeHost(spec_, "Other.Test.", 443);
  EXPECT_EQ(Outcome(verdict), kHostUnlistedRule);
  EXPECT_EQ(verdict.remedy, "agentjailctl allow host other.test");
}

TEST_F(JudgeHostTest, EmptyListAllowsOnlyTheProvider) {
  network_.allowed_hosts.emplace();
  spec_.provider.hosts = {"model.test"};
  spec_.registry_hosts = {"mirror.test:443"};
  EXPECT_EQ(Judge("github.com"), kHostUnlistedRule);
  EXPECT_EQ(Judge("mirror.test"), kHostUnlistedRule);
  EXPECT_EQ(Judge("model.test"), "allow");
}

TEST_F(JudgeHostTest, EntryWithAPortOpensThatPortAlone) {
  network_.extra_hosts = {{"code.test:22"}};
  EXPECT_EQ(Judge("code.test", std::nullopt), "allow");
  EXPECT_EQ(Judge("code.test", 22), "allow");
  EXPECT_EQ(JudgeHost(spec_, "code.test", 443).remedy, "agentjailctl allow host code.test:443");
}

TEST_F(JudgeHostTest, BlockedBeatsEverySwitch) {
  network_.outbound = Outbound::kOpen;
  network_.local = policy_->monitor = true;
  network_.extra_hosts = {{"a.bad.test"}};
  network_.host_ports = {5432};
  network_.blocked_hosts = {{"*.bad.test"}, {"203.0.113.9"}, {"localhost:5432"}};
  EXPECT_EQ(Judge("A.bad.test."), kHostBlockedRule);
  EXPECT_EQ(Judge("64:ff9b::cb00:7109"), kHostBlockedRule);
  EXPECT_EQ(JudgeAt("alias.test", "203.0.113.9"), kHostBlockedRule);
  EXPECT_EQ(Judge("127.0.0.1", 5432), kHostBlockedRule);
  EXPECT_EQ(Outcome(JudgeChosenHost(spec_, "a.bad.test", 443)), kHostBlockedRule);
}

TEST_F(JudgeHostTest, OutboundAndLocalAreIndependent) {
  for (const bool open : {false, true}) {
    for (const bool local : {false, true}) {
      network_.outbound = open ? Outbound::kOpen : Outbound::kNone;
      network_.local = local;
      EXPECT_EQ(JudgeAt("any.test", "203.0.113.9") == "allow", open);
      EXPECT_EQ(JudgeAt("nas.lan", "203.0.113.9") == "allow", open);
      EXPECT_EQ(JudgeAt("nas.lan", "192.168.1.5") == "allow", local);
      EXPECT_EQ(Judge("192.168.1.5") == "allow", local);
      EXPECT_EQ(Judge("localhost") == "allow", local);
      EXPECT_EQ(Judge("169.254.169.254"), kLinkLocalRule);
    }
  }
}

TEST_F(JudgeHostTest, OnlyAnExactConfiguredNameMayBeOnTheLan) {
  network_.extra_hosts = {{"*.corp.test"}, {"git.corp.test"}};
  EXPECT_EQ(JudgeAt("git.corp.test", "10.0.0.5"), "allow");
  EXPECT_EQ(JudgeAt("wiki.corp.test", "10.0.0.5"), kLocalRule);
  EXPECT_EQ(JudgeAt("github.com", "10.0.0.5"), kLocalRule);
  EXPECT_EQ(JudgeAt("wiki.corp.test", "203.0.113.9", /*own=*/true), kLocalRule);
  EXPECT_EQ(JudgeAt("git.corp.test", "127.0.0.1"), kHostPortRule);
}

TEST_F(JudgeHostTest, LinkLocalMustBeListedByAddress) {
  network_.local = true;
  network_.extra_hosts = {{"meta.test"}};
  EXPECT_EQ(JudgeAt("meta.test", "169.254.169.254"), kLinkLocalRule);
  network_.extra_hosts.push_back({"169.254.169.254"});
  EXPECT_EQ(JudgeAt("meta.test", "169.254.169.254"), "allow");
}

TEST_F(JudgeHostTest, LoopbackPortsAreGrantedOneByOne) {
  network_.host_ports = {5432};
  spec_.registry_hosts = {"localhost:4873"};
  EXPECT_THAT(GrantedHostPorts(spec_), testing::ElementsAre(4873, 5432));
  EXPECT_EQ(Judge("::1", 5432), "allow");
  EXPECT_EQ(JudgeHost(spec_, "localhost", 6379).remedy, "agentjailctl allow port 6379");
}

TEST_F(JudgeHostTest, MonitorModePassesOnlyWhatTheAllowlistRefuses) {
  policy_->monitor = true;
  const HostVerdict verdict = JudgeHost(spec_, "other.test", 443);
  EXPECT_TRUE(verdict.allowed && verdict.monitored);
  EXPECT_EQ(verdict.rule, kHostUnlistedRule);
  EXPECT_FALSE(JudgeHost(spec_, "github.com", 443).monitored);
  EXPECT_EQ(JudgeAt("other.test", "10.0.0.5"), kLocalRule);
  network_.outbound = Outbound::kNone;
  EXPECT_EQ(Judge("other.test"), kOutboundRule);
}

TEST_F(JudgeHostTest, ServerNameMustAgree) {
  network_.extra_hosts = {{"a.test"}, {"b.test"}};
  network_.blocked_hosts = {{"bad.test"}};
  const auto judge = [&](const char* host, const char* server_name) {
    return Outcome(JudgeServerName(spec_, host, 443, server_name));
  };
  EXPECT_EQ(judge("a.test", "a.test"), "allow");
  EXPECT_EQ(judge("a.test", ""), "allow");
  EXPECT_EQ(judge("a.test", "b.test"), kServerNameRule);
  EXPECT_EQ(judge("203.0.113.9", "c.test"), "allow");
  EXPECT_EQ(judge("203.0.113.9", "bad.test"), kHostBlockedRule);
  network_.outbound = Outbound::kOpen;
  EXPECT_EQ(judge("a.test", "c.test"), "allow");
  EXPECT_EQ(judge("a.test", "bad.test"), kHostBlockedRule);
}

TEST_F(JudgeHostTest, PortFilterNarrowsTheAllowlist) {
  spec_.port_filter = true;
  EXPECT_EQ(Judge("github.com", 22), "allow");
  EXPECT_EQ(Judge("github.com", 8443), kPortFilterRule);
  EXPECT_EQ(Judge("other.test", 443), kHostUnlistedRule);
}

TEST_F(JudgeHostTest, NoOtherSettingReachesAPublicHostAboveTheManagedCeiling) {
  const char* hosts[] = {"a.test", "x.a.test", "nas.lan", "intranet", "github.com", "203.0.113.9"};
  network_.managed_hosts = {{{"only.test"}}};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const char* listed = hosts[random() % std::size(hosts)];
    network_.outbound = static_cast<Outbound>(random() % 3);
    network_.local = random() % 2 != 0;
    policy_->monitor = random() % 2 != 0;
    network_.extra_hosts = {{listed}, {"*.a.test"}};
    spec_.provider.hosts = spec_.registry_hosts = spec_.mcp_hosts = {listed};
    for (const char* host : hosts) ASSERT_NE(JudgeAt(host, "203.0.113.9"), "allow") << host;
  }
}

}  // namespace
}  // namespace agentjail
