#include <gmock/gmock.h>

#include "daemon/http/broker/settings_files.h"

namespace agentjail {
namespace {

TEST(MavenSettings, AreReadAsXml) {
  std::vector<Credential> credentials;
  const std::string shown = BrokerMaven(
      "\xEF\xBB\xBF<?xml version='1.0'?>\r\n<settings xmlns='urn:a'>\r\n<servers ><server\r\n>"
      "<id> corp </id><password>SECRET&#33;<!-- a --><![CDATA[<]]></password></server></servers >"
      "<proxies x='1'><proxy><username>SECRET</username></proxy></proxies>"
      "<profiles><profile><repositories><repository kind='a'><id>corp</id>"
      "<url>https://m.test/r</url></repository></repositories><properties>"
      "<gpg.passphrase kind='a'><![CDATA[</SECRET]]></gpg.passphrase><a token='SECRET'/>"
      "</properties></profile></profiles></settings >",
      {}, credentials);
  ASSERT_EQ(credentials.size(), 1);
  EXPECT_EQ(credentials[0].login.secret, "SECRET!<");
  EXPECT_THAT(shown, testing::Not(testing::HasSubstr("SECRET")));
  EXPECT_THAT(shown, testing::HasSubstr("<password>" + credentials[0].placeholder));
  EXPECT_THAT(shown, testing::HasSubstr("<url>https://m.test/r</url>"));
}

TEST(MavenSettings, NothingOfABrokenOrEndlessFileIsShown) {
  std::vector<Credential> credentials;
  EXPECT_EQ(BrokerMaven("<settings><password>SECRET</settings>", {}, credentials), "<settings/>\n");
  std::string opening;
  std::string closing;
  for (int depth = 0; depth < 100'000; ++depth) {
    opening += "<a>";
    closing += "</a>";
  }
  EXPECT_THAT(
      BrokerMaven("<settings>" + opening + "SECRET" + closing + "</settings>", {}, credentials),
      testing::Not(testing::HasSubstr("SECRET")));
}

}  // namespace
}  // namespace agentjail
