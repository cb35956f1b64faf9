#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "base/error.h"
#include "daemon/web/access.h"
#include "daemon/web/parameters.h"

namespace agentjail::web {
namespace {

constexpr Access::TimePoint kOpened{};
constexpr auto kInstant = std::chrono::seconds(1);

std::string LogIn(Access& access) {
  return access.Redeem(access.IssueTicket(kOpened), kOpened).value();
}

TEST(PageAccess, ATicketExpires) {
  Access access;
  const std::string prompt = access.IssueTicket(kOpened);
  const std::string late = access.IssueTicket(kOpened);
  EXPECT_TRUE(access.Redeem(prompt, kOpened + kTicketLife - kInstant));
  EXPECT_FALSE(access.Redeem(late, kOpened + kTicketLife));
}

TEST(PageAccess, ATokenLastsWhileItIsUsed) {
  Access access;
  const std::string token = LogIn(access);
  Access::TimePoint now = kOpened;
  for (int use = 0; use < 3; ++use) {
    now += kTokenIdleLife - kInstant;
    EXPECT_TRUE(access.Admit(token, now));
  }
  EXPECT_TRUE(access.AnyoneHasAccess(now));
  EXPECT_FALSE(access.Admit(token, now + kTokenIdleLife));
  EXPECT_FALSE(access.AnyoneHasAccess(now + kTokenIdleLife));
}

TEST(PageAccess, AParkedTokenLastsOnlyForAReload) {
  Access access;
  const std::string token = LogIn(access);
  access.Park(token, kOpened);
  EXPECT_FALSE(access.Admit(token, kOpened));
  EXPECT_TRUE(access.AnyoneHasAccess(kOpened + kReloadGrace - kInstant));
  EXPECT_FALSE(access.Redeem(token, kOpened + kReloadGrace));
}

TEST(PageAccess, ARepeatedHeaderIsForeign) {
  Head request{.method = "GET", .target = "/", .headers = {{"Host", "127.0.0.1:7"}}};
  EXPECT_FALSE(ForeignRequest(request, 7));
  request.headers.push_back({"host", "example.test"});
  EXPECT_TRUE(ForeignRequest(request, 7));
}

TEST(PageParameters, AreDecodedAndChecked) {
  const Parameters parameters("/x?text=a+b%2Bc%26&bare&&n=12&huge=9007199254740993&odd=1x");
  EXPECT_EQ(parameters.List("text", ' '), (std::vector<std::string>{"a", "b+c&"}));
  EXPECT_TRUE(parameters.Has("bare"));
  EXPECT_EQ(parameters.Number("n"), 12);
  EXPECT_EQ(parameters.Number("absent"), 0);
  EXPECT_THROW(parameters.Number("huge"), UserError);
  EXPECT_THROW(parameters.Number("odd"), UserError);
}

}  // namespace
}  // namespace agentjail::web
