#include "policy/launch/tier.h"

#include "base/error.h"
#include "base/pod_layout.h"
#include "base/supervision.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

constexpr char kAllowUnsandboxed[] = "AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED";

// `refusal` is a cause, a semicolon and a remedy. Nobody in a pod of ours can act on the remedy.
void NoteLandlockTier(Spec& spec, const std::string& refusal) {
  const bool remote = spec.launch_environment.contains(pod::kSessionVariable);
  spec.notices.push_back(
      "landlock tier: hidden files' sizes and dates show, ports are this machine's, UDP is off and "
      "writes are slower, since " +
      (remote ? refusal.substr(0, refusal.find(';')) : refusal));
}

void RunUnconfined(Spec& spec, const std::string& cause) {
  if (spec.policy->sandbox.required) {
    throw UserError("nothing ran: the policy sets sandbox.required, but " + cause);
  }
  spec.tier = Tier::kNone;
  spec.private_network = false;
  if (spec.permissions.empty()) {
    spec.notices.push_back(
        "WARNING: NOT SANDBOXED. Your keys, files and network are open to this command, since " +
        cause);
  }
}

}  // namespace

void ChooseTier(Spec& spec, const v1::LaunchRequest& request) {
  const bool permish = request.has_permissions();
  const std::string& refusal = request.platform().namespace_error();
  spec.landlock_abi = static_cast<int>(request.platform().landlock_abi());
  if (request.permissions().full()) return RunUnconfined(spec, "--full asks for no sandbox");
  if (!permish && !spec.policy->sandbox.enabled) {
    return RunUnconfined(spec, "the sandbox is turned off (--no-sandbox, or sandbox.enabled)");
  }
  if (!permish && !request.setup_error().empty()) {
    const bool preset = Lookup(spec.launch_environment, kAllowUnsandboxed) == "1";
    const std::string consent = preset ? std::string(kAllowUnsandboxed) + " is set" : "you agreed";
    return RunUnconfined(spec, consent + " and set-up failed: " + request.setup_error());
  }
  // Where the sandbox is required, --net must not lead around the allowlist.
  const bool relayed =
      !request.permissions().net() || (spec.policy->sandbox.required && spec.enclosing.empty());
  const std::string& obstacle = spec.macos ? request.platform().seatbelt_error() : refusal;
  if (!obstacle.empty() && (spec.macos || spec.landlock_abi == 0)) {
    if (permish) throw UserError("nothing ran, since " + obstacle);
    const std::string cause = (spec.macos ? "" : "the kernel has no Landlock, and ") + obstacle;
    RunUnconfined(spec, cause);
    if (!request.describe_only()) throw ConsentNeeded(cause);
    spec.notices.push_back(
        std::string("a launch asks on a terminal, and otherwise needs --no-sandbox or ") +
        kAllowUnsandboxed + "=1");
    return;
  }

  spec.private_network = false;
  if (spec.macos) {
    spec.tier = Tier::kSeatbelt;
    spec.proxy_only = relayed;
  } else if (!refusal.empty()) {
    spec.tier = Tier::kLandlock;
    spec.supervised = relayed;
    if (spec.enclosing.empty()) NoteLandlockTier(spec, refusal);
  } else {
    spec.tier = spec.landlock_abi > 0 ? Tier::kFull : Tier::kMounts;
    spec.private_processes =
        spec.enclosing.empty() && (permish || spec.landlock_abi < kLandlockScopeAbi);
    spec.private_network = relayed;
  }
  if (spec.tier == Tier::kMounts) {
    spec.notices.emplace_back(
        "this kernel has no Landlock, so Unix sockets that appear later in readable places can be "
        "reached; add landlock to the lsm= boot parameter");
  }
}

}  // namespace agentjail
