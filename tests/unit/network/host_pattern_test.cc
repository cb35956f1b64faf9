#include "policy/network/host_pattern.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "policy/network/address.h"

namespace agentjail {
namespace {

using namespace std::string_literals;

TEST(NormalizeHost, GivesOneSpelling) {
  const std::pair<const char*, const char*> rows[] = {
      {"Example.COM", "example.com"},
      {"example.com.", "example.com"},
      {"_acme.xn--bcher-kva.test", "_acme.xn--bcher-kva.test"},
      {"[2001:DB8:0::1]", "2001:db8::1"},
      {"::ffff:10.0.0.1", "10.0.0.1"},
      {"1password.com", "1password.com"}};
  for (const auto& [written, normal] : rows) EXPECT_EQ(NormalizeHost(written), normal) << written;
}

TEST(NormalizeHost, RejectsWhatAResolverMightReadDifferently) {
  for (const std::string& text : {""s,
                                  "."s,
                                  "a..b"s,
                                  "a.com.."s,
                                  ".a.com"s,
                                  "evil.test\0.a.com"s,
                                  "a.com\n"s,
                                  "a com"s,
                                  "a.com/x"s,
                                  "me@a.com"s,
                                  "a%2ecom"s,
                                  "a\\.com"s,
                                  "-a.com"s,
                                  "b\xc3\xbc"
                                  "cher.test"s,
                                  "127.1"s,
                                  "2130706433"s,
                                  "0x7f000001"s,
                                  "0X7F.1"s,
                                  "010.0.0.1"s,
                                  "1.2.3.4."s,
                                  "fe80::1%eth0"s,
                                  "[a.com]"s,
                                  std::string(64, 'a') + ".com"}) {
    EXPECT_EQ(NormalizeHost(text), std::nullopt) << text;
  }
}

TEST(NormalizeHost, TakesNamesUpToTheLongest) {
  std::string name = "a";
  while (name.size() < 253) name += ".a";
  EXPECT_EQ(NormalizeHost(name), name);
  EXPECT_EQ(NormalizeHost("a" + name), std::nullopt);
}

TEST(HostPattern, MatchesWholeLabels) {
  const HostPattern wildcard = ParseHostPattern("*.Example.com");
  EXPECT_TRUE(wildcard.Matches("api.example.com"));
  for (const char* name : {"example.com", "badexample.com", "api.example.com.evil.test"}) {
    EXPECT_FALSE(wildcard.Matches(name)) << name;
  }
  EXPECT_FALSE(ParseHostPattern("example.com").Matches("api.example.com"));
}

TEST(HostPattern, PortLimitsTheEntry) {
  const HostPattern pattern = ParseHostPattern(" [2001:db8::1]:22 ");
  EXPECT_TRUE(pattern.Matches("2001:db8::1", 22));
  EXPECT_FALSE(pattern.Matches("2001:db8::1", 443));
  EXPECT_EQ(pattern.ToString(), "[2001:db8::1]:22");
}

TEST(HostPattern, MistakesSayWhatToWrite) {
  const std::pair<const char*, const char*> rows[] = {
      {"https://Example.com/path", "write example.com"},
      {"*", "network.outbound: open"},
      {".example.com", "write *.example.com"},
      {"10.0.0.0/8", "ranges are not supported"},
      {"example.com:70000", "1 to 65535"},
      {"api.*.com", "whole first label"},
      {"b\xc3\xbc"
       "cher.test",
       "xn--"}};
  for (const auto& row : rows) {
    EXPECT_THAT([&] { ParseHostPattern(row.first); },
                testing::ThrowsMessage<UserError>(testing::HasSubstr(row.second)));
  }
}

TEST(HostOfUrl, LooksPastUserInformation) {
  const HostPort target = HostOfUrl("https://a.test:x@b.test/@c.test").value_or(HostPort());
  EXPECT_EQ(FormatHostPort(target.host, target.port), "b.test:443");
}

TEST(Address, IsClassifiedByWhereItLeads) {
  using enum AddressClass;
  const std::pair<const char*, AddressClass> rows[] = {{"203.0.113.9", kPublic},
                                                       {"172.32.0.1", kPublic},
                                                       {"100.128.0.1", kPublic},
                                                       {"2001:db8::1", kPublic},
                                                       {"10.1.2.3", kLan},
                                                       {"172.31.255.255", kLan},
                                                       {"100.64.0.1", kLan},
                                                       {"fd12::1", kLan},
                                                       {"::ffff:192.168.0.1", kLan},
                                                       {"2002:c0a8:1::", kLan},
                                                       {"127.9.9.9", kLoopback},
                                                       {"0.0.0.0", kLoopback},
                                                       {"::", kLoopback},
                                                       {"::1", kLoopback},
                                                       {"64:ff9b::7f00:1", kLoopback},
                                                       {"169.254.169.254", kLinkLocal},
                                                       {"fd00:ec2::254", kLinkLocal},
                                                       {"64:ff9b::a9fe:a9fe", kLinkLocal},
                                                       {"fe80::1", kLinkLocal},
                                                       {"224.0.0.1", kUnusable}};
  for (const auto& [text, expected] : rows) {
    const auto address = Address::Parse(text);
    EXPECT_TRUE(address && address->Classify() == expected) << text;
  }
}

}  // namespace
}  // namespace agentjail
