#include "daemon/agents/evaluate.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/hook_files.h"
#include "base/outside_channel.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/approvals/tool_asks.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/policy_store.h"
#include "policy/agents/explain.h"
#include "policy/agents/profile.h"
#include "policy/files/session_view.h"
#include "policy/rules/judge.h"
#include "proto/control.pb.h"

namespace agentjail {
namespace {

constexpr uint32_t kRefusedHostsConsidered = 100;

std::vector<std::string> TargetsOf(const v1::ToolCall& call) {
  std::vector<std::string> targets(call.urls().begin(), call.urls().end());
  for (const std::string& path : call.paths()) {
    targets.push_back(path.starts_with("~/") ? path : JoinPath(call.directory(), path));
  }
  return targets;
}

std::string SubjectOf(const v1::ToolCall& call, const std::vector<std::string>& parts) {
  if (!call.command().empty()) return call.command();
  if (!call.skill().empty()) return call.skill();
  return parts.empty() ? call.tool() : Join(parts, " ");
}

// It holds enough to judge the call again (daemon/control/history.cc).
AuditEvent RowFor(const Spec& spec, const v1::ToolCall& call) {
  const std::vector<std::string> targets = TargetsOf(call);
  AuditEvent row{.session = spec.id, .kind = "hook", .subject = SubjectOf(call, targets)};
  row.details = {{"agent", call.agent()},
                 {"tool", call.tool()},
                 {"action", ToLower(v1::ToolCall::Kind_Name(call.kind()))},
                 {"targets", targets.size() > 1 ? Join(targets, "\n") : ""},
                 {"mcp_server", call.mcp_server()},
                 {"mcp_tool", call.mcp_tool()},
                 {"directory", call.directory()},
                 {"call_id", call.call_id()},
                 {"agent_session", call.agent_session()},
                 {"arguments", call.mcp_arguments()}};
  std::erase_if(row.details, [](const auto& detail) { return detail.second.empty(); });
  return row;
}

bool CanAsk(const Spec& spec, const v1::EvaluateRequest& request, const Decision& decision) {
  if (!request.can_ask() || (request.may_skip_ask_for_writes() && decision.changes_files)) {
    return false;
  }
  const agents::Profile* profile = agents::FindProfile(request.call().agent());
  if (profile == nullptr || profile->is_attended == nullptr) return true;
  return !spec.id.empty() && spec.agent == profile->name && profile->is_attended(spec);
}

// An ask that the agent cannot put to a person. It must neither hang nor pass.
void SettleUnaskable(const v1::ToolCall& call, Decision& decision) {
  decision.verdict = Verdict::kDeny;
  decision.reason += " This needs the user's approval, which " + call.agent() +
                     " cannot ask for here, so it is denied. Ask the user to do it themselves.";
}

// Puts the ask in the approval queue instead. Returns false if this round has nothing to record.
bool AskThroughQueue(Daemon& daemon, const Spec& spec, const v1::EvaluateRequest& request,
                     Decision& decision) try {
  const ToolAsks::Progress progress = daemon.tool_asks.Ask(spec, request, decision.reason);
  const std::string& id = progress.ticket->id;
  if (progress.outcome == Outcome::kApproved) {
    decision = {.rule = decision.rule, .reason = "the user approved it"};
  } else if (progress.outcome == Outcome::kWaiting) {
    decision.reason += " This waits for the user's approval (" + decision.rule +
                       "). Ask them to run `agentjailctl approve " + id +
                       "` in another terminal, then make exactly this call again.";
    return progress.is_new;
  } else {
    decision.verdict = Verdict::kDeny;
    decision.reason += " It is denied: " + progress.ticket->Refusal() + ".";
  }
  return true;
} catch (const UserError& error) {
  decision.verdict = Verdict::kDeny;
  decision.reason += " It is denied: " + std::string(error.what()) + ".";
  return true;
}

// Under `agentjail AGENT`, a hook that `agentjailctl install` wired sees each call too.
bool IsSecondSighting(const Spec& spec, const v1::EvaluateRequest& request, Verdict verdict) {
  if (spec.id.empty() || spec.agent.empty()) return false;
  static std::mutex mutex;
  static std::deque<std::pair<size_t, bool>> recent;
  const size_t call =
      std::hash<std::string>()(spec.id + VerdictName(verdict) + request.call().SerializeAsString());
  const std::lock_guard lock(mutex);
  const auto twin = std::ranges::find(recent, std::pair(call, !request.pinned()));
  if (twin != recent.end()) {
    recent.erase(twin);
    return true;
  }
  recent.emplace_back(call, request.pinned());
  if (recent.size() > 64) recent.pop_front();
  return false;
}

// Leaves the user's `daemon_unreachable` where a hook can find it when no daemon answers.
void NoteFallback(Daemon& daemon, const Spec& spec) {
  static std::mutex mutex;
  static std::shared_ptr<const Policy> noted;
  const std::lock_guard lock(mutex);
  if (noted == spec.policy) return;
  v1::Context home;
  home.set_directory(daemon.home);
  const std::string mode = daemon.policies.Load(home, daemon.home)->daemon_unreachable;
  const std::string path = JoinPath(daemon.state_directory, kHookFallbackFile);
  const std::string note = R"({"version":1,"daemon_unreachable":")" + mode + "\"}\n";
  if (mode == "deny") {
    unlink(path.c_str());
  } else if (ReadFile(path, 4096) != note) {
    WriteFileAtomically(path, note);
  }
  noted = spec.policy;
}

std::vector<agents::RefusedHost> RefusedHosts(AuditLog& audit, const Spec& spec) {
  const auto latest = [&](const char* kind, const char* verdict, uint32_t count) {
    v1::AuditQuery query;
    query.set_session(spec.id);
    query.add_kinds(kind);
    if (verdict != nullptr) query.add_verdicts(verdict);
    query.set_latest(count);
    return audit.Read(query);
  };
  const v1::AuditPage refusals = latest("net", "deny", kRefusedHostsConsidered);
  if (refusals.rows().empty()) return {};
  const v1::AuditPage calls = latest("hook", nullptr, 1);
  std::vector<agents::RefusedHost> hosts;
  for (const v1::AuditRow& row : refusals.rows()) {
    const bool during_call = !calls.rows().empty() && row.id() > calls.rows(0).id();
    hosts.push_back({row.subject(), row.rule(), row.reason(), during_call});
  }
  std::ranges::reverse(hosts);
  return hosts;
}

}  // namespace

v1::EvaluateReply EvaluateToolCall(Daemon& daemon, const Spec& spec,
                                   const v1::EvaluateRequest& request) {
  if (spec.id.empty()) NoteFallback(daemon, spec);
  Decision decision = Judge(request.call(), spec, SessionHost(daemon.host, spec));
  AuditEvent row = RowFor(spec, request.call());
  bool is_news = true;
  bool is_queued = false;
  if (decision.verdict != Verdict::kAllow && spec.policy->monitor) {
    const std::string verdict = VerdictName(decision.verdict);
    row.details["monitor"] = verdict;
    decision = {.rule = decision.rule,
                .reason = "monitor mode; would " + verdict + ": " + decision.reason};
  } else if (decision.verdict == Verdict::kAsk && !CanAsk(spec, request, decision)) {
    row.details["policy_verdict"] = "ask";
    is_queued = spec.interactive && !spec.id.empty();
    if (is_queued) {
      is_news = AskThroughQueue(daemon, spec, request, decision);
    } else {
      SettleUnaskable(request.call(), decision);
    }
  }
  row.verdict = VerdictName(decision.verdict);
  row.rule = decision.rule;
  row.reason = decision.reason;
  if (is_news && !IsSecondSighting(spec, request, decision.verdict)) {
    daemon.audit.Record(std::move(row));
  }
  if (is_queued && decision.verdict == Verdict::kAsk) {
    decision.verdict = Verdict::kDeny;
    decision.rule = kAwaitingApprovalRule;
  }

  v1::EvaluateReply reply;
  reply.set_rule(ToValidUtf8(decision.rule));
  if (decision.verdict == Verdict::kAllow) {
    reply.set_verdict(decision.approve ? v1::EvaluateReply::APPROVE : v1::EvaluateReply::ALLOW);
    if (!decision.approve) return reply;
  } else if (decision.verdict == Verdict::kAsk) {
    reply.set_verdict(v1::EvaluateReply::ASK);
  }
  reply.set_reason(ToValidUtf8("agentjail (" + decision.rule + "): " + decision.reason));
  return reply;
}

v1::ExplainReply ExplainFailure(Daemon& daemon, const Spec& spec,
                                const v1::ExplainRequest& request) {
  const std::vector<agents::Refusal> refusals = agents::FindRefusals(
      spec, SessionHost(daemon.host, spec), request, RefusedHosts(daemon.audit, spec));
  for (const agents::Refusal& refusal : refusals) {
    AuditEvent row = RowFor(spec, request.call());
    row.details["explained"] = std::exchange(row.subject, refusal.subject);
    if (!refusal.remedy.empty()) row.details["remedy"] = refusal.remedy;
    if (refusal.kind == "file") row.kind = refusal.kind;  // The relay has its own row for a host.
    row.verdict = "deny";
    row.rule = refusal.rule;
    row.reason = refusal.reason;
    daemon.audit.Record(std::move(row));
  }
  v1::ExplainReply reply;
  reply.set_explanation(ToValidUtf8(agents::DescribeRefusals(refusals)));
  return reply;
}

}  // namespace agentjail
