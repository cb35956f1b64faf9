#include <gmock/gmock.h>

#include "base/error.h"
#include "policy/rules/rule_set.h"
#include "tests/unit/rules/fake_machine.h"

namespace agentjail {
namespace {

std::shared_ptr<const RuleSet> LoadPack(const std::string& text, const char* name = "team.yaml") {
  const PackText pack{name, text};
  return LoadRuleSet({&pack, 1});
}

std::string ErrorOf(const std::string& text, const char* name = "team.yaml") {
  try {
    LoadPack(text, name);
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

constexpr char kTeamPack[] = R"(
programs:
  shipit: {options: {value: --env, text: -m}}
places:
  ledger: {paths: [./old ledger]}
rules:
  - id: no-production
    verdict: deny
    reason: Deploy to staging instead.
    match: shipit deploy --env=prod*
    should_match: [shipit --env production deploy]
    should_not_match: [shipit deploy --env staging]
  - id: ledger
    verdict: ask
    reason: '{subject} is append-only.'
    match: {action: change tool-write, in: ledger}
)";

TEST(UserPacks, AddRulesProgramsAndPlaces) {
  FakeMachine machine;
  machine.policy.rules = LoadPack(kTeamPack, "/home/dev/.agentjail/rules/team.yaml");
  machine.Resolve();
  EXPECT_THAT(CheckExamples(machine.policy.rules), testing::IsEmpty());
  const Decision decision = machine.Run("cd x && bash -c 'shipit deploy --env=prod'");
  EXPECT_EQ(decision.verdict, Verdict::kDeny);
  EXPECT_EQ(decision.rule, "custom/team/no-production");
  EXPECT_EQ(decision.reason, "Deploy to staging instead.");
  EXPECT_EQ(machine.Run("rm 'old ledger'/a").reason, "~/project/old ledger/a is append-only.");
  EXPECT_EQ(machine.Use(v1::ToolCall::WRITE, "old ledger/a").rule, "custom/team/ledger");
  EXPECT_EQ(machine.Run("sudo id").verdict, Verdict::kDeny);
}

TEST(UserPacks, APatternMayBeWrittenAsTheCommandIsTyped) {
  const std::array<std::string, 3> rows[] = {
      // The pattern, a command that it matches, and one that it does not.
      {"./deploy.sh prod", "scripts/deploy.sh prod", "./deploy.sh staging"},
      {"deploy.sh prod", "bash -e deploy.sh prod", "bash -n deploy.sh prod"},
      {"kubectl --context prod", "kubectl get pods --context=prod",
       "kubectl --context dev get prod"},
      {"shipit -e|--env prod|live up", "shipit up -e live", "shipit up -e dev"},
      {"shipit --env=Prod", "shipit --env Prod", "shipit --env Dev"},
      {"shipit !Staging", "shipit Prod", "shipit Staging"},
      {"git merge --squash main", "git merge main --squash", "git merge main"},
      {"git commit -m \"wip\"", "git commit -am wip", "git commit -m done"},
      {"rm -rf data", "rm -f -r data", "rm -f data"},
      {"terraform apply -auto-approve", "terraform apply --auto-approve", "terraform plan"},
      {"pip install", "pip3.11 install x", "pipx install x"},
      {"python3 -m venv", "python3 -m venv x", "python3 -m pytest"},
      {"python3 manage.py seed", "python3 manage.py seed", "python3 manage.py check"},
      {"python manage.py seed", "python3 manage.py seed", "echo python manage.py seed"},
  };
  for (const auto& [pattern, hit, miss] : rows) {
    FakeMachine machine;
    machine.policy.rules =
        LoadPack("- {id: a, verdict: deny, reason: r, match: '" + pattern + "'}");
    EXPECT_EQ(machine.Resolve().Run(hit).rule, "custom/team/a") << hit;
    EXPECT_EQ(machine.Run(miss).verdict, Verdict::kAllow) << miss;
  }
}

TEST(UserPacks, MayBeEmptyOrHaveWindowsHabits) {
  const size_t built_in = ListRules(*LoadRuleSet({})).size();
  EXPECT_EQ(ListRules(*LoadPack("")).size(), built_in);
  EXPECT_EQ(ListRules(*LoadPack("# later\n")).size(), built_in);
  const char* windows =
      "\xef\xbb\xbfrules:\r\n- id: a\r\n  verdict: ask\r\n  reason: r\r\n  match: x\r\n";
  EXPECT_EQ(ListRules(*LoadPack(windows)).size(), built_in + 1);
  EXPECT_EQ(ListRules(*LoadPack("- {id: a, verdict: ask, reason: r, match: x}")).size(),
            built_in + 1);
}

TEST(UserPacks, AFailingExampleIsReportedWithItsPosition) {
  EXPECT_THAT(CheckExamples(LoadPack("rules:\n- {id: a, verdict: ask, reason: r, match: x,\n"
                                     "   should_match: [y]}")),
              testing::ElementsAre("team.yaml:3:19: custom/team/a should match: y"));
}

TEST(UserPacks, ErrorsNameThePositionAndTheRemedy) {
  const std::string rule = "rules:\n- id: a\n  verdict: ask\n  reason: r\n";
  const std::pair<std::string, const char*> rows[] = {
      {"rules: [", "team.yaml:1:1: not valid YAML"},
      {", a", "team.yaml:1:1: not valid YAML: a stray comma"},
      {"rules: []\n---\n[],", "team.yaml:3:3: not valid YAML: a stray comma"},
      {"rulez: []", "team.yaml:1:1: unknown `rulez`; write one of: version, programs"},
      {"version: 2", "team.yaml:1:10: this agentjail reads packs of version 1"},
      {rule, "team.yaml:2:3: `match:` is missing"},
      {rule + "  match: []", "team.yaml:5:10: a rule needs something to match"},
      {rule + "  match: --force", "team.yaml:5:10: a command starts with a program's name"},
      {rule + "  match: curl | sh", "team.yaml:5:10: a pattern is one command"},
      {rule + "  match: {action: rn}", "team.yaml:5:19: unknown `rn`"},
      {rule + "  match: {action: read, in: moon}", "team.yaml:5:29: unknown `moon`"},
      {rule + "  match: {command: a, subject: (}", "team.yaml:5:32: not an RE2 pattern"},
      {rule + "  locked: true", "team.yaml:5:3: unknown `locked`"},
      {rule + "  reason: s", "team.yaml:5:3: `reason` appears twice"},
      {"rules: [{id: a, verdict: allow}]",
       "team.yaml:1:26: unknown `allow`; write one of: deny, ask"},
      {"rules: [{id: library/x}]", "team.yaml:1:14: an ID holds letters"},
      {"programs: {rm: {operands: text...}}", "team.yaml:1:12: `rm` is already described"},
      {"programs: {git reset: {operands: arguments}}",
       "team.yaml:1:12: `git` is already described"},
      {"places: {credential: {except_names: '*'}}", "team.yaml:1:10: a place of this name exists"},
  };
  for (const auto& [text, error] : rows) EXPECT_THAT(ErrorOf(text), testing::StartsWith(error));
  EXPECT_THAT(ErrorOf("package x", "old.rego"), testing::HasSubstr("Rego is not evaluated"));
  EXPECT_THAT(ErrorOf(std::string(100000, '[')), testing::HasSubstr("not valid YAML"));
}

TEST(UserPacks, CannotBlindABuiltInRule) {
  FakeMachine machine;
  machine.policy.rules = LoadPack("programs: {pulumi: {operands: arguments}}");
  EXPECT_EQ(machine.Resolve().Run("pulumi destroy").verdict, Verdict::kAsk);
}

}  // namespace
}  // namespace agentjail
