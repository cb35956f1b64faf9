#include <gmock/gmock.h>

#include "base/error.h"
#include "policy/network/registry_report.h"
#include "policy/network/resolver_files.h"
#include "policy/network/upstream_proxy.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(ProxyUrl, TakesTheFormsThatPeopleWrite) {
  const std::pair<const char*, const char*> rows[] = {
      {"proxy.test:3128", "http://proxy.test:3128"},
      {" HTTP://Proxy.test:3128/ \r", "http://proxy.test:3128"},
      {"https://me:pw@proxy.test", "https://proxy.test:443"},
      {"http://[2001:db8::1]:8080", "http://[2001:db8::1]:8080"},
      {"socks5h://127.0.0.1", "socks5://127.0.0.1:1080"}};
  for (const auto& [url, shown] : rows) EXPECT_EQ(ParseProxyUrl(url).ToString(), shown);
}

TEST(ProxyUrl, DecodesCredentials) {
  const Proxy proxy = ParseProxyUrl("http://CORP%5Cme:p@ss:w/100%%21@proxy.test:1");
  EXPECT_EQ(proxy.user, "CORP\\me");
  EXPECT_EQ(proxy.password, "p@ss:w/100%!");
}

TEST(ProxyUrl, ErrorNeverShowsThePassword) {
  for (const char* url : {"ftp://me:hunter2@proxy.test", "http://me:hunter2@", "me:hunter2"}) {
    EXPECT_THAT([&] { ParseProxyUrl(url); },
                testing::ThrowsMessage<UserError>(testing::Not(HasSubstr("hunter2"))));
  }
}

TEST(NoProxy, MatchesDomainsAddressesAndRanges) {
  const char* list = "Corp.test, .dot.test,*.star.test  port.test:8443,,10.0.0.0/8,[fd00::1],x/y";
  for (const char* host :
       {"corp.test", "a.corp.test", "dot.test", "a.star.test", "10.9.9.9", "fd00::1"}) {
    EXPECT_TRUE(BypassesProxy(list, host, 443)) << host;
  }
  for (const char* host : {"notcorp.test", "port.test", "11.0.0.1", "fd00::2"}) {
    EXPECT_FALSE(BypassesProxy(list, host, 443)) << host;
  }
  EXPECT_TRUE(BypassesProxy(list, "port.test", 8443));
  EXPECT_TRUE(BypassesProxy("*", "any.test", 443));
  EXPECT_FALSE(BypassesProxy("", "any.test", 443));
}

TEST(ChooseProxy, PolicyComesBeforeTheLaunchsVariables) {
  const auto policy = std::make_shared<Policy>();
  Spec spec{.launch_environment = {{"https_proxy", "secure.test:1"},
                                   {"HTTP_PROXY", "plain.test:1"},
                                   {"no_proxy", "near.test"}},
            .policy = policy};
  const auto chosen = [&](const char* host, uint16_t port) {
    return ChooseProxy(spec, host, port).value_or(Proxy{.host = "direct"}).host;
  };
  EXPECT_EQ(chosen("a.test", 22), "secure.test");
  EXPECT_EQ(chosen("a.test", 80), "plain.test");
  EXPECT_EQ(chosen("near.test", 443), "direct");
  EXPECT_EQ(chosen("localhost", 443), "direct");
  policy->network.proxy = "policy.test:1";
  EXPECT_EQ(chosen("a.test", 80), "policy.test");
  policy->network.proxy = "";
  EXPECT_EQ(chosen("a.test", 443), "direct");
  policy->network.proxy = "gopher://x";
  EXPECT_THAT([&] { chosen("a.test", 443); },
              testing::ThrowsMessage<UserError>(HasSubstr("network.proxy is unusable")));
}

TEST(ProxyVariables, OnlyThoseThatNameAProxyAreRemoved) {
  Environment environment = {
      {"HTTPS_PROXY", "x"}, {"no_proxy", "x"}, {"npm_config_https_proxy", "x"}, {"GOPROXY", "x"}};
  RemoveProxyVariables(environment);
  EXPECT_THAT(environment, ElementsAre(testing::Key("GOPROXY")));
}

TEST(RegistryReport, ReadsEachToolsOutput) {
  RegistryReport report;
  ReadRegistryOutput(R"({"registry": "https://a.test/npm/", "@corp:registry": "http://b.test:81",
                         "proxy": "http://not.test", "globalconfig": "/etc/npmrc"})",
                     report);
  ReadRegistryOutput("{\"type\":\"info\"}\n{\"data\":{\"registry\":\"https://u:p@c.test\"}}\n",
                     report);
  ReadRegistryOutput("https://d.test\r\n", report);
  ReadRegistryOutput(R"({"corp": {"npmRegistryServer": "https://e.test"}})", report);
  for (const char* noise : {"undefined\n", "", "{", "see https://docs.test", "https://*.test"}) {
    ReadRegistryOutput(noise, report);
  }
  EXPECT_THAT(report.hosts,
              ElementsAre("a.test:443", "b.test:81", "c.test:443", "d.test:443", "e.test:443"));
  EXPECT_THAT(report.files, ElementsAre("/etc/npmrc"));
}

TEST(RegistryReport, ReadsAnNpmrcAsPeopleSaveIt) {
  RegistryReport report;
  ReadNpmrc(
      "\xef\xbb\xbfregistry = \"https://a.test/\"\r\n; registry=https://old.test\r\n"
      "@corp:registry=http://localhost:4873 ; local\r\n@x:registry=https://${HOST}/",
      report);
  EXPECT_THAT(report.hosts, ElementsAre("a.test:443", "localhost:4873"));
}

TEST(ResolverFiles, ReplaceHowHostsAreFoundAndNothingElse) {
  FakeHost host;
  host.AddFile("/etc/hosts", "10.0.0.1 private.test\n")
      .AddFile("/run/resolve/stub.conf")
      .AddLink("/etc/resolv.conf", "../run/resolve/stub.conf")
      .AddFile("/etc/nsswitch.conf", "passwd: files sss\n hosts : mdns4 resolve dns\n");
  std::map<std::string, std::string> text;
  for (const PathRule& rule : ResolverFiles(host, "desk.corp.test")) text[rule.path] = rule.content;
  EXPECT_THAT(text["/etc/resolv.conf"], testing::StartsWith("nameserver 127.0.0.53\n"));
  EXPECT_THAT(text["/etc/hosts"], testing::EndsWith("127.0.0.1 desk.corp.test desk\n"));
  EXPECT_THAT(text["/etc/hosts"], testing::Not(HasSubstr("private.test")));
  EXPECT_EQ(text["/etc/nsswitch.conf"], "passwd: files sss\n\nhosts: files dns\n");
}

TEST(ResolverFiles, AbsentFilesStayAbsent) {
  FakeHost host;
  host.AddLink("/etc/resolv.conf", "/run/gone");
  EXPECT_THAT(ResolverFiles(host, "desk"), testing::IsEmpty());
}

}  // namespace
}  // namespace agentjail
