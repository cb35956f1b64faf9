#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "policy/rules/rule.h"
#include "tests/unit/rules/fake_machine.h"

namespace agentjail {
namespace {

TEST(BuiltInRules, MatchTheirOwnExamples) {
  EXPECT_EQ(testing::PrintToString(CheckExamples(LoadRuleSet({}))), "{}");
}

TEST(BuiltInRules, EachHasExamplesOfBothKinds) {
  for (const rules::Rule& rule : LoadRuleSet({})->definitions().rules) {
    EXPECT_THAT(rule.examples,
                testing::Contains(testing::Field(&rules::Example::should_match, true)))
        << rule.info.id;
    EXPECT_THAT(rule.examples,
                testing::Contains(testing::Field(&rules::Example::should_match, false)))
        << rule.info.id;
  }
}

TEST(BuiltInRules, GiveEveryLabelledCaseItsVerdict) {
  const FakeMachine machine;
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(CASES_DIRECTORY)) {
    std::ifstream lines(file.path());
    for (std::string line; std::getline(lines, line); ++count) {
      const Case one = Case::Read(line);
      const Decision decision = machine.Judge(one.call);
      EXPECT_EQ(one.Accepts(decision.verdict), !one.known_miss)
          << line << "\n"
          << VerdictName(decision.verdict) << " by " << decision.rule;
    }
  }
  EXPECT_GT(count, 250);
}

}  // namespace
}  // namespace agentjail
