#include "policy/launch/tier.h"

#include "base/error.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

constexpr int kSignalScopeAbi = 6;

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
    return RunUnconfined(spec, "AGENTJAIL_SHIELD_ALLOW_UNSANDBOXED is set and set-up failed: " +
                                   request.setup_error());
  }
  if (!refusal.empty() && !permish && spec.landlock_abi == 0) {
    return RunUnconfined(spec, "the kernel has no Landlock, and " + refusal);
  }
  if (!refusal.empty()) throw UserError("nothing ran, since " + refusal);

  spec.tier = spec.landlock_abi > 0 ? Tier::kFull : Tier::kMounts;
  spec.private_processes =
      spec.enclosing.empty() && (permish || spec.landlock_abi < kSignalScopeAbi);
  // Where the sandbox is required, --net must not lead around the allowlist.
  spec.private_network =
      !request.permissions().net() || (spec.policy->sandbox.required && spec.enclosing.empty());
  if (spec.tier == Tier::kMounts) {
    spec.notices.emplace_back(
        "this kernel has no Landlock, so Unix sockets that appear later in readable places can be "
        "reached; add landlock to the lsm= boot parameter");
  }
}

}  // namespace agentjail
