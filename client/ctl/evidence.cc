// `policy suggest` and `policy check --replay`: the audit log as evidence for the policy.

#include "base/text.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/ctl/times.h"

namespace agentjail::ctl {
namespace {

v1::EvidenceQuery EvidenceFor(const Scope& scope, const AuditOptions& audit) {
  v1::EvidenceQuery query;
  *query.mutable_context() = MakeContext(scope);
  if (!audit.since.empty()) query.set_since(ParseMoment(audit.since));
  query.set_session(audit.session);
  return query;
}

std::string AllowLine(const v1::Suggestions::Grant& grant) {
  return "agentjailctl allow " + grant.kind() + " " + ShellQuote(grant.value());
}

std::string Refusals(int64_t count) { return Plural(count, "refusal", "refusals"); }

Json SuggestionsJson(const v1::Suggestions& suggestions) {
  Json json = {{"grants", Json::array()},
               {"withheld", Json::array()},
               {"by_rules", suggestions.by_rules()},
               {"notices", JsonList(suggestions.notices())}};
  for (const auto& grant : suggestions.grants()) {
    json["grants"].push_back({{"kind", grant.kind()},
                              {"value", grant.value()},
                              {"command", AllowLine(grant)},
                              {"refusals", grant.refusals()},
                              {"absent", grant.absent()}});
  }
  for (const auto& withheld : suggestions.withheld()) {
    json["withheld"].push_back({{"subject", withheld.subject()},
                                {"reason", withheld.reason()},
                                {"refusals", withheld.refusals()}});
  }
  return json;
}

Json ReplayJson(const v1::Replay& replay) {
  Json changes = Json::array();
  for (const auto& change : replay.changes()) {
    changes.push_back({{"kind", change.kind()},
                       {"subject", change.subject()},
                       {"was", change.was()},
                       {"was_rule", change.was_rule()},
                       {"verdict", change.verdict()},
                       {"rule", change.rule()},
                       {"reason", change.reason()},
                       {"count", change.count()},
                       {"last_id", change.last_id()},
                       {"directory", change.directory()}});
  }
  return {{"ok", true},
          {"replayed", replay.replayed()},
          {"changes", changes},
          {"notices", JsonList(replay.notices())}};
}

}  // namespace

// The text is a shell script: every line but a grant is a comment.
int SuggestGrants(const Options& options, const AuditOptions& audit) {
  ControlClient client;
  WarnOfUnknownSession(client, audit.session);
  const v1::Suggestions suggestions = client.Suggest(EvidenceFor(options.scope, audit));
  if (options.json) {
    PrintJson(SuggestionsJson(suggestions));
    return 0;
  }
  if (suggestions.grants().empty()) PrintLine("# No recorded refusal calls for a grant.");
  for (const auto& grant : suggestions.grants()) {
    PrintLine(AllowLine(grant) + "  # " + Refusals(grant.refusals()) +
              (grant.absent() ? "; make it first, as it does not exist" : ""));
  }
  for (const auto& withheld : suggestions.withheld()) {
    PrintLine("# Not suggested: " + ShortPath(withheld.subject()) + " (" +
              Refusals(withheld.refusals()) + "): " + withheld.reason());
  }
  if (suggestions.by_rules() > 0) {
    PrintLine("# " + Refusals(suggestions.by_rules()) +
              " by the hook's rules; see: agentjailctl audit --kind hook --verdict deny,ask");
  }
  WarnAll(suggestions.notices());
  return 0;
}

int ReplayPolicy(const Options& options, const AuditOptions& audit, const std::string& draft) {
  Scope scope = options.scope;
  scope.policy_file = draft;
  ControlClient client;
  WarnOfUnknownSession(client, audit.session);
  const v1::Replay replay = client.Replay(EvidenceFor(scope, audit));
  if (options.json) {
    PrintJson(ReplayJson(replay));
    return 0;
  }
  std::vector<TableRow> table = {{"WAS", "DRAFT", "TIMES", "KIND", "RULE", "SUBJECT"}};
  int64_t changed = 0;
  for (const auto& change : replay.changes()) {
    changed += change.count();
    const std::string& rule = change.verdict() == "allow" ? change.was_rule() : change.rule();
    table.push_back({change.was(), change.verdict(), std::to_string(change.count()), change.kind(),
                     rule, change.subject()});
  }
  if (changed > 0) PrintTable(table);
  PrintLine(ShortPath(draft) + " would decide " + std::to_string(changed) + " of " +
            Plural(replay.replayed(), "recorded action", "recorded actions") + " differently");
  WarnAll(replay.notices());
  return 0;
}

}  // namespace agentjail::ctl
