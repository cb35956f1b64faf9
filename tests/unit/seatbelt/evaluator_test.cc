#include "tests/unit/seatbelt/evaluator.h"

#include <gtest/gtest.h>

namespace agentjail::sbpl {
namespace {

Evaluator Evaluate(const std::string& clauses) {
  return Evaluator({"(version 1) (deny default)\n" + clauses, {"A=/a=\"b"}});
}

TEST(Evaluator, TheLastMatchDecidesAndASubpathEndsAtASlash) {
  const Evaluator profile = Evaluate(R"((allow file-read* (subpath "/a") (literal (param "A")))
                                        (deny file-read* (subpath "/a/b")) ; (allow default)
                                       )");
  EXPECT_TRUE(profile.Allows("file-read-data", {.path = "/a/bc"}));
  EXPECT_TRUE(profile.Allows("file-read-data", {.path = "/a=\"b"}));
  EXPECT_FALSE(profile.Allows("file-read-data", {.path = "/a/b/c"}));
  EXPECT_FALSE(profile.Allows("file-read-data", {.path = "/ab"}));
  EXPECT_FALSE(profile.Allows("file-write-data", {.path = "/a"}));
}

TEST(Evaluator, RefusesToAnswerWherePrecedenceWouldDecide) {
  const Evaluator profile =
      Evaluate(R"((allow file-read-data (subpath "/")) (deny file-read* (subpath "/a")))");
  EXPECT_THROW(profile.Allows("file-read-data", {.path = "/a"}), std::invalid_argument);
}

TEST(Evaluator, RejectsWhatSeatbeltWouldNotCompile) {
  for (const char* clause :
       {R"((allow file-read* (subpath "/a"))", R"((allow file-red* (subpath "/a")))",
        R"((allow file-read* (subpath "/a/")))", R"((allow file-read* (subpath (param "B"))))",
        R"((allow file-read* (require-all (literal "/a") (beneath "/a"))))",
        R"((allow network-outbound (remote ip "127.0.0.1:80")))"}) {
    EXPECT_THROW(Evaluate(clause), std::invalid_argument) << clause;
  }
}

}  // namespace
}  // namespace agentjail::sbpl
