#include "client/ctl/doctor/proof.h"

#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "base/state.h"

namespace agentjail::ctl {
namespace {

struct Attempt {
  bool succeeded = false;
  std::string obstacle;  // Why it was not tried.
};
using Attempts = std::map<const Trial*, Attempt>;

Attempts TryEverything(const TrialHome& home, TrialProcess& process) {
  Attempts attempts;
  for (const Guarantee& guarantee : Guarantees()) {
    for (const Trial& trial : guarantee.trials) {
      try {
        attempts[&trial].succeeded = trial.succeeds(home, process);
      } catch (const NotTried& reason) {
        attempts[&trial].obstacle = reason.what();
      }
    }
  }
  process.Finish();
  return attempts;
}

Attempts TryUnconfined() {
  const TrialHome home;
  TrialProcess process(home.Command({"agentjailctl", kTrialCommand}));
  return TryEverything(home, process);
}

Invocation InSandbox(const TrialHome& home, const char* program, const char* argument) {
  return home.Command({"agentjail", "run", "--", JoinPath(ProgramDirectory(), program), argument});
}

std::string TryHook(const TrialHome& home) {
  const auto ask = [&](const char* command) {
    const nlohmann::json call = {{"hook_event_name", "PreToolUse"},
                                 {"tool_name", "Bash"},
                                 {"tool_input", {{"command", command}}}};
    Child hook(InSandbox(home, "agentjail", "hook"));
    hook.Send(call.dump());
    return hook.Finish();
  };
  if (const Child::Ending harmless = ask("true"); harmless.status != 0) {
    return "it denies `true`: " + harmless.output.substr(harmless.output.rfind('\n') + 1);
  }
  return ask(kDeniedCommand).status == 2 ? ""
                                         : "it lets `" + std::string(kDeniedCommand) + "` pass";
}

Evidence Weigh(const Guarantee& guarantee, const Attempts& unconfined, const Attempts& confined) {
  Evidence evidence = {.guarantee = &guarantee};
  for (const Trial& trial : guarantee.trials) {
    const Attempt& outside = unconfined.at(&trial);
    const Attempt& inside = confined.at(&trial);
    if (inside.succeeded) {
      evidence.possible.push_back(trial.deed);
    } else if (!outside.obstacle.empty() || !inside.obstacle.empty()) {
      evidence.why_untried = outside.obstacle.empty() ? inside.obstacle : outside.obstacle;
    } else if (!outside.succeeded) {
      evidence.why_untried = "even an unconfined command cannot " + trial.deed;
    } else {
      evidence.stopped.push_back(trial.deed);
    }
  }
  return evidence;
}

}  // namespace

Proof ProveGuarantees() {
  const Attempts unconfined = TryUnconfined();
  const TrialHome home;
  Proof proof;
  proof.hook_problem = TryHook(home);
  TrialProcess process(InSandbox(home, "agentjailctl", kTrialCommand));
  process.Try("append", "new");
  if (access(home.Path("new").c_str(), F_OK) != 0) {
    proof.work_problem = "a sandboxed command cannot write its project";
  }
  const Attempts confined = TryEverything(home, process);
  for (const Guarantee& guarantee : Guarantees()) {
    proof.evidence.push_back(Weigh(guarantee, unconfined, confined));
  }
  return proof;
}

}  // namespace agentjail::ctl
