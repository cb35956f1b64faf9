#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/control/handlers.h"
#include "daemon/http/request_rules.h"
#include "daemon/network/page_port.h"
#include "daemon/network/registry.h"
#include "daemon/sandbox/sandboxes.h"
#include "policy/agents/profile.h"
#include "policy/config/settings.h"
#include "policy/files/judge_path.h"
#include "policy/files/session_view.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/rules/judge.h"

namespace agentjail {
namespace {

v1::WhyReply WhyPath(const Spec& spec, const Host& host, const std::string& subject,
                     Access wanted) {
  const std::string path = JoinPath(spec.directory, ExpandHome(subject, spec.home));
  const PathVerdict verdict = JudgePath(spec, host, path, wanted);
  v1::WhyReply reply;
  reply.set_verdict(verdict.allowed ? "allow" : "deny");
  reply.set_subject(verdict.path);
  reply.set_rule(std::string(RuleId(verdict.rule)));
  reply.set_source(verdict.rule.source);
  reply.set_reason(verdict.reason);
  reply.set_remedy(verdict.remedy);
  return reply;
}

// A provider's hosts are open to its own agent only, which is easily forgotten.
void NameAgentsThatReach(const Spec& spec, const Host& host, const HostPort& target,
                         v1::WhyReply& reply) {
  for (const Spec& launch : SpecsByAgent(spec, host)) {
    if (!JudgeHost(launch, target.host, target.port).allowed) continue;
    reply.add_notices("a launch of " + launch.agent + " reaches it; ask with --agent " +
                      launch.agent);
  }
}

v1::WhyReply WhyHost(Spec spec, const Host& host, const std::string& subject) {
  const bool url = subject.find("://") != std::string::npos;
  const HostPort target =
      (url ? HostOfUrl(subject) : ParseHostPort(Trim(subject))).value_or(HostPort{subject});
  HostVerdict verdict = JudgeHost(spec, target.host, target.port);
  if (verdict.rule == kHostUnlistedRule && UsesRegistryHosts(spec)) {
    spec.registry_hosts = AskRegistryHosts(spec);
    verdict = JudgeHost(spec, target.host, target.port);
  }
  if (IsLoopbackHost(target.host) && net::IsPagePort(target.port.value_or(0))) {
    verdict = net::PageRefusal();
  }
  const bool asks = verdict.rule == kHostUnlistedRule && spec.policy->network.ask_unlisted;
  const auto setting = spec.policy->settings->all().find(verdict.source);
  v1::WhyReply reply;
  reply.set_verdict(verdict.allowed ? "allow" : asks ? "ask" : "deny");
  reply.set_subject(FormatHostPort(target.host, target.port));
  reply.set_rule(verdict.rule);
  reply.set_source(setting == spec.policy->settings->all().end() ? verdict.source
                                                                 : setting->second.source);
  reply.set_reason(verdict.reason + (verdict.monitored ? ", but monitor mode lets it pass" : ""));
  reply.set_remedy(verdict.remedy);
  if (verdict.allowed &&
      HasRequestRules(spec.policy->network, target.host, target.port.value_or(443))) {
    reply.add_notices(
        "network.rules limits this host's methods and paths, so a request may still get a 403");
  }
  if (!verdict.allowed && spec.agent.empty()) NameAgentsThatReach(spec, host, target, reply);
  return reply;
}

v1::WhyReply WhyRun(const Spec& spec, const Host& host, const std::string& command) {
  v1::ToolCall call;
  call.set_agent(spec.agent);
  call.set_tool("Bash");
  call.set_kind(v1::ToolCall::SHELL);
  call.set_directory(spec.directory);
  call.set_command(ToValidUtf8(command));
  const Decision decision = Judge(call, spec, host);
  const bool objects = decision.verdict != Verdict::kAllow;
  v1::WhyReply reply;
  reply.set_verdict(VerdictName(decision.verdict));
  reply.set_subject(command);
  reply.set_rule(decision.rule);
  reply.set_reason(decision.reason.empty() ? "no rule objects to it" : decision.reason);
  if (objects && spec.policy->monitor) {
    reply.set_reason("monitor mode lets it pass; otherwise " + reply.verdict() + ": " +
                     reply.reason());
    reply.set_verdict("allow");
  }
  return reply;
}

// The `allow` line of a refusal is itself refused where managed policy caps its key.
void NameManagedLimits(const Policy& policy, v1::WhyReply& reply) {
  static const std::map<std::string, std::string> keys = {
      {"read", "file.read_only"}, {"write", "file.read_write"}, {"port", "network.host_ports"}};
  for (const auto& [word, key] : keys) {
    if (!reply.remedy().starts_with("agentjailctl allow " + word + " ")) continue;
    for (const Sourced& limit : policy.settings->Get(key).limits) {
      reply.add_notices("managed policy (" + limit.source + ") limits " + key + " to " +
                        Display(limit.value) + "; for more, ask your administrator");
    }
  }
}

v1::WhyReply AnswerQuestion(const Spec& spec, const Host& host, const v1::WhyRequest& request) {
  if (request.subject().empty())
    throw UserError("nothing to ask about; name a path, host or command");
  switch (request.question()) {
    case v1::WhyRequest::READ:
      return WhyPath(spec, host, request.subject(), Access::kRead);
    case v1::WhyRequest::WRITE:
      return WhyPath(spec, host, request.subject(), Access::kWrite);
    case v1::WhyRequest::HOST:
      return WhyHost(spec, host, request.subject());
    case v1::WhyRequest::RUN:
      return WhyRun(spec, host, request.subject());
    default:
      throw UserError("the daemon does not know that question; run: agentjailctl daemon restart");
  }
}

}  // namespace

std::vector<Spec> SpecsByAgent(const Spec& spec, const Host& host) {
  std::vector<Spec> specs;
  for (const std::string& agent : agents::ProfileNames())
    IdentifyAgent(specs.emplace_back(spec), host, agent);
  return specs;
}

v1::WhyReply AnswerWhy(Daemon& daemon, const v1::WhyRequest& request) {
  const auto spec =
      request.has_platform()
          ? daemon.sandboxes.PreviewOn(request.platform(), request.context(), request.agent())
          : daemon.sandboxes.Preview(request.context(), request.agent());
  v1::WhyReply reply = AnswerQuestion(*spec, SessionHost(daemon.host, *spec), request);
  NameManagedLimits(*spec->policy, reply);
  for (const std::string& notice : spec->policy->notices) reply.add_notices(notice);
  if (!spec->policy->sandbox.enabled) {
    reply.add_notices(
        "the sandbox is off, so only the hook enforces this; to turn it on: "
        "agentjailctl sandbox enable");
  } else if (spec->tier == Tier::kNone) {
    reply.add_notices(
        "nothing can confine a launch here, so only the hook enforces this; for the cause: "
        "agentjailctl doctor");
  } else if (spec->tier == Tier::kLandlock || spec->tier == Tier::kMounts) {
    reply.add_notices("this holds for the " + std::string(TierName(spec->tier)) +
                      " tier, which a launch here gets");
  }
  return reply;
}

}  // namespace agentjail
