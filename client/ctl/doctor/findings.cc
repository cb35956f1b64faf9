#include "client/ctl/doctor/findings.h"

#include "base/text.h"
#include "client/ctl/settings_view.h"

namespace agentjail::ctl {
namespace {

constexpr char kHookGuarantee[] = "hook";
constexpr char kFaultRemedy[] =
    "install agentjail again; if that does not help, report it with the output of "
    "`agentjailctl doctor --json`";

Finding JudgeEvidence(const Evidence& evidence, const HostReport& host) {
  const Guarantee& guarantee = *evidence.guarantee;
  Finding finding = {.name = guarantee.name,
                     .promise = guarantee.promise,
                     .state = "ok",
                     .holds = true,
                     .stopped = evidence.stopped};
  if (evidence.possible.empty()) {
    if (!evidence.stopped.empty()) return finding;
    finding.state = "note";
    finding.holds.reset();
    finding.detail = "not tried: " + evidence.why_untried;
    return finding;
  }
  finding.holds = false;
  finding.detail = "a command can " + Join(evidence.possible, ", ");
  const bool kernel_is_old = host.landlock_abi < guarantee.landlock_abi && host.tier != "seatbelt";
  finding.state = "FAIL";
  if (host.tier == "none") {
    finding.remedy = Join(host.problems, "; ");
  } else if (kernel_is_old) {
    finding.state = "warn";
    finding.remedy = guarantee.remedy_on_old_kernel;
  } else {
    finding.remedy = kFaultRemedy;
  }
  return finding;
}

Finding JudgeHook(const std::string& problem) {
  return {.name = kHookGuarantee,
          .promise = "the hook denies a force push, and passes a harmless call",
          .state = problem.empty() ? "ok" : "FAIL",
          .holds = problem.empty(),
          .detail = problem,
          .remedy = problem.empty() ? "" : kFaultRemedy};
}

}  // namespace

Waivers FindWaivers(ControlClient& daemon, const v1::Context& context,
                    const v1::PolicyDescription& policy) {
  Waivers waivers;
  const auto ask = [&](v1::WhyRequest::Question question, const std::string& subject) {
    v1::WhyRequest request;
    *request.mutable_context() = context;
    request.set_question(question);
    request.set_subject(subject);
    return daemon.Why(request);
  };
  const auto waive_path = [&](const char* name, v1::WhyRequest::Question question,
                              const std::string& deed, const std::string& path) {
    const v1::WhyReply reply = ask(question, path);
    if (reply.verdict() != "allow") return;
    waivers[name] = {"your policy lets a command " + deed + " " + path,
                     "remove the grant at " + reply.source()};
  };
  for (const char* secret : {"~/.netrc", "~/.config/gh/hosts.yml", "~/.aws/credentials",
                             "~/.ssh/id_rsa", "~/.ssh/id_ed25519"}) {
    waive_path("secrets", v1::WhyRequest::READ, "read", secret);
  }
  waive_path("home", v1::WhyRequest::WRITE, "write", "~/.bashrc");
  if (ask(v1::WhyRequest::RUN, kDeniedCommand).verdict() == "allow") {
    waivers[kHookGuarantee] = {"your policy lets a force push pass",
                               "see: agentjailctl why run " + ShellQuote(kDeniedCommand)};
  }

  Json settings = SettingsJson(policy, "");
  const auto waive_setting = [&](const std::string& name, const std::string& key,
                                 const Json& value) {
    if (settings[key]["value"] != value) return;
    waivers[name] = {key + " is " + (value.is_string() ? value.get<std::string>() : value.dump()),
                     "change it at " + settings[key]["source"].get<std::string>()};
  };
  waive_setting("tcp", "network.local", true);
  waive_setting("addresses", "network.outbound", "open");
  if (settings["sandbox.enabled"]["value"] == false) {
    for (const Guarantee& guarantee : Guarantees()) {
      waivers[guarantee.name] = {"the sandbox is off", "run: agentjailctl sandbox enable"};
    }
  }
  return waivers;
}

std::vector<Finding> Interpret(const Proof& proof, const HostReport& host, const Waivers& waivers,
                               bool is_managed) {
  std::vector<Finding> findings;
  findings.reserve(proof.evidence.size() + 1);
  for (const Evidence& evidence : proof.evidence) findings.push_back(JudgeEvidence(evidence, host));
  findings.push_back(JudgeHook(proof.hook_problem));
  for (Finding& finding : findings) {
    const auto waiver = waivers.find(finding.name);
    // Of all policy, only a managed one can be why a trial failed.
    const bool is_fault = finding.state == "FAIL" && (host.tier == "none" || !is_managed);
    if (waiver == waivers.end() || is_fault) continue;
    finding.state = "warn";
    finding.holds = false;
    finding.detail = waiver->second.detail;
    finding.remedy = waiver->second.remedy;
  }
  return findings;
}

}  // namespace agentjail::ctl
