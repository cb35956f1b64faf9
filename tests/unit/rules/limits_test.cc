#include <gmock/gmock.h>

#include "policy/shell/parse.h"
#include "tests/unit/rules/fake_machine.h"

namespace agentjail {
namespace {

std::string Repeat(std::string_view text, size_t count) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

void ExpectOverLimit(const std::string& command, const char* cause) {
  const Decision decision = FakeMachine().Run(command);
  EXPECT_EQ(decision.verdict, Verdict::kDeny) << command.substr(0, 60);
  EXPECT_EQ(decision.rule, "resolver/limit") << command.substr(0, 60);
  EXPECT_THAT(decision.reason, testing::HasSubstr(cause));
}

TEST(Limits, DenyALongCommand) {
  ExpectOverLimit("echo " + std::string(shell::kMaxScriptBytes, 'x'), "1 MiB");
}

TEST(Limits, DenyDeepNestingOfEveryKind) {
  for (const char* opener : {"( ", "{ ", "$(", "${a:-", "\"$(", "if ", "f() { ", "<(", "$(( ", "$[",
                             "a=($(", "case a in a) "}) {
    ExpectOverLimit("a; " + Repeat(opener, 20000), "nest");
  }
  ExpectOverLimit(Repeat("env ", 400) + "a", "nests deeper than 256");
  ExpectOverLimit("x='eval \"$x\"'; eval \"$x\"", "nests deeper than 256");
}

TEST(Limits, DenyExplosiveExpansion) {
  ExpectOverLimit("a=xx; " + Repeat("a=$a$a; ", 60), "too many");
  ExpectOverLimit("echo " + Repeat("{a,b}", 60), "too many");
  ExpectOverLimit(Repeat("for x in a b c d e f; do ", 30) + "y" + Repeat("; done", 30), "too many");
}

TEST(Limits, JudgeWhatStaysBelowThem) {
  const FakeMachine machine;
  const std::string document = "cat > notes <<'E'\n" + Repeat("sudo rm -rf /\n", 70000) + "E\n";
  EXPECT_EQ(machine.Run(document).verdict, Verdict::kAllow);
  EXPECT_EQ(machine.Run(document + "sudo id").rule, "command_policy/no-sudo");
  EXPECT_EQ(machine.Run(Repeat("touch a; ", 2000) + "sudo id").rule, "command_policy/no-sudo");
  EXPECT_EQ(machine.Run(Repeat("( ", 60) + "sudo id" + Repeat(" )", 60)).rule,
            "command_policy/no-sudo");
}

TEST(Limits, BadSyntaxIsAskedAboutUnlessAnEarlierLineIsDenied) {
  const FakeMachine machine;
  EXPECT_EQ(machine.Run("echo 'open").verdict, Verdict::kAsk);
  EXPECT_EQ(machine.Run("echo `if`").verdict, Verdict::kAsk);
  EXPECT_EQ(machine.Run("sudo id\necho 'open").verdict, Verdict::kDeny);
  EXPECT_EQ(machine.Run("").verdict, Verdict::kAllow);
}

TEST(Limits, AReasonIsShortAndPrintable) {
  const Decision decision = FakeMachine().Run("rm -rf /\x1b[2J\xff" + std::string(9000, 'x'));
  EXPECT_THAT(decision.reason, testing::HasSubstr("/\\x1b[2J\\xff"));
  EXPECT_LT(decision.reason.size(), 400);
}

}  // namespace
}  // namespace agentjail
