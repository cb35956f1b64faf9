#include <algorithm>

#include "base/path.h"
#include "daemon/control/handlers.h"
#include "daemon/control/history.h"
#include "policy/evidence/grants.h"
#include "policy/files/judge_path.h"
#include "policy/rules/judge.h"

namespace agentjail {
namespace {

Access AccessWanted(const PastAction& action, const Spec& spec, const Host& host) {
  if (action.wanted != Access::kNone) return action.wanted;
  const bool readable = JudgePath(spec, host, action.subject, Access::kRead).allowed;
  return readable ? Access::kWrite : Access::kRead;
}

bool IsFileTool(const v1::ToolCall& call) {
  return call.kind() == v1::ToolCall::READ || call.kind() == v1::ToolCall::WRITE ||
         call.kind() == v1::ToolCall::SEARCH || call.kind() == v1::ToolCall::LIST;
}

Decision JudgeAgain(const PastAction& action, const Spec& spec, const Host& host) {
  if (action.kind == "file") {
    const PathVerdict verdict =
        JudgePath(spec, host, action.subject, AccessWanted(action, spec, host));
    return {verdict.allowed ? Verdict::kAllow : Verdict::kDeny, std::string(RuleId(verdict.rule)),
            verdict.reason};
  }
  if (action.kind == "net") {
    const HostVerdict verdict = JudgePastConnection(action, spec);
    const bool asks = verdict.rule == kHostUnlistedRule && spec.policy->network.ask_unlisted;
    const Verdict refusal = asks ? Verdict::kAsk : Verdict::kDeny;
    return {verdict.allowed ? Verdict::kAllow : refusal, verdict.rule, verdict.reason};
  }
  Decision decision = Judge(action.call, spec, host);
  if (decision.verdict != Verdict::kAllow && spec.policy->monitor) {
    return {.rule = decision.rule, .reason = "monitor mode lets it pass"};
  }
  return decision;
}

void NoteGaps(const History& history, int64_t skipped, auto& reply) {
  if (!history.complete) {
    reply.add_notices(
        "the log holds too many different actions, so the newest were left out; "
        "narrow it with --since or --session");
  }
  if (skipped > 0) {
    reply.add_notices(std::to_string(skipped) +
                      " rows were left out, since no launch would start in their directory now");
  }
}

}  // namespace

v1::Suggestions SuggestGrants(Daemon& daemon, const v1::EvidenceQuery& query) {
  const History history = ReadHistory(daemon, query, /*refusals_only=*/true);
  GrantPlanner planner(daemon.host);
  v1::Suggestions reply;
  const auto plan = [&](const PastAction& action, const Spec& spec) {
    if (action.kind == "net") {
      planner.AddHost(action.subject, JudgePastConnection(action, spec), action.count);
    } else if (action.kind == "file") {
      planner.AddPath(spec, action.subject, AccessWanted(action, spec, daemon.host), action.count);
    } else if (IsFileTool(action.call)) {
      const bool writes = action.call.kind() == v1::ToolCall::WRITE;
      for (const std::string& path : action.call.paths()) {
        planner.AddPath(spec, JoinPath(spec.directory, ExpandHome(path, spec.home)),
                        writes ? Access::kWrite : Access::kRead, action.count);
      }
    } else {
      reply.set_by_rules(reply.by_rules() + action.count);
    }
  };
  NoteGaps(history, ForEachWithSpec(daemon, history, query.context(), plan), reply);
  for (const SuggestedGrant& suggested : planner.Grants()) {
    v1::Suggestions::Grant& grant = *reply.add_grants();
    grant.set_kind(suggested.kind);
    grant.set_value(suggested.value);
    grant.set_refusals(suggested.refusals);
    grant.set_absent(!suggested.exists);
  }
  for (const WithheldGrant& refused : planner.Withheld()) {
    v1::Suggestions::Withheld& withheld = *reply.add_withheld();
    withheld.set_subject(refused.subject);
    withheld.set_reason(refused.reason);
    withheld.set_refusals(refused.refusals);
  }
  return reply;
}

v1::Replay ReplayHistory(Daemon& daemon, const v1::EvidenceQuery& query) {
  const History history = ReadHistory(daemon, query, /*refusals_only=*/false);
  v1::Replay reply;
  const auto compare = [&](const PastAction& action, const Spec& spec) {
    reply.set_replayed(reply.replayed() + action.count);
    const Decision draft = JudgeAgain(action, spec, daemon.host);
    if (VerdictName(draft.verdict) == action.verdict) return;
    v1::Replay::Change& change = *reply.add_changes();
    change.set_kind(action.kind);
    change.set_subject(action.subject);
    change.set_was(action.verdict);
    change.set_was_rule(action.rule);
    change.set_verdict(VerdictName(draft.verdict));
    change.set_rule(draft.rule);
    change.set_reason(draft.reason);
    change.set_count(action.count);
    change.set_last_id(action.last_id);
    change.set_directory(spec.directory);
  };
  NoteGaps(history, ForEachWithSpec(daemon, history, query.context(), compare), reply);
  std::sort(reply.mutable_changes()->begin(), reply.mutable_changes()->end(),
            [](const auto& a, const auto& b) { return a.last_id() < b.last_id(); });
  return reply;
}

}  // namespace agentjail
