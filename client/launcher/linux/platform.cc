#include "client/launcher/platform.h"

#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/state.h"
#include "base/system.h"
#include "client/launcher/launch.h"
#include "client/launcher/linux/confine.h"
#include "client/launcher/linux/in_place.h"
#include "client/launcher/linux/ruleset.h"

namespace agentjail {
namespace {

constexpr int kPermishHasNoSandbox = 127;

bool NeedsNamespaces(const v1::SandboxSpec& spec) {
  return spec.has_confinement() && !spec.confinement().in_place();
}

std::string EnterNamespacesOf(const v1::SandboxSpec& spec) {
  if (!NeedsNamespaces(spec)) return "";
  const v1::Confinement& confinement = spec.confinement();
  return EnterNamespaces(
      {.network = confinement.private_network(), .processes = confinement.private_processes()});
}

void RequireNoRefusal(const std::string& refusal) {
  if (refusal.empty()) return;
  PrintDiagnostic("permish", "nothing ran, since " + refusal);
  _exit(kPermishHasNoSandbox);
}

// A kernel that refuses namespaces leaves the process as it was, so the daemon can be asked anew.
v1::SandboxSpec EnterOrAskAgain(v1::LaunchRequest& request, v1::LaunchReply reply,
                                const std::string& refusal) {
  if (!refusal.empty()) {
    if (request.has_permissions() && LandlockAbi() == 0) RequireNoRefusal(refusal);
    Handover(reply.spec()).SendFailure(refusal);
    request.mutable_platform()->set_namespace_error(refusal);
    reply = RequestLaunch(request);
    if (NeedsNamespaces(reply.spec())) throw UserError(refusal);
  }
  const v1::SandboxSpec& spec = reply.spec();
  Enter(spec, spec.confinement().in_place() ? ConfineInPlace : Confine);
  return std::move(*reply.mutable_spec());
}

v1::SandboxSpec EnterNested(v1::LaunchRequest& request) {
  const v1::Permissions& given = request.permissions();
  const bool supervised = IsConfinedInPlace();
  if (!given.full() && !supervised) RequireNoRefusal(Unshare({.network = !given.net()}));
  request.set_pid(getpid());
  v1::LaunchReply reply = RequestLaunch(request);
  if (!given.full()) (supervised ? NarrowInPlace : ConfineNested)(reply.spec());
  return std::move(*reply.mutable_spec());
}

}  // namespace

void DescribeKernel(v1::Platform& platform, bool certain) {
  platform.set_landlock_abi(LandlockAbi());
  if (!InsideSandbox() && (certain || NamespacesNeedProbe())) {
    platform.set_namespace_error(ProbeNamespaces());
  }
}

v1::SandboxSpec EnterShield(v1::LaunchRequest& request) {
  v1::LaunchReply reply = RequestLaunch(request);
  const std::string refusal = EnterNamespacesOf(reply.spec());
  return EnterOrAskAgain(request, std::move(reply), refusal);
}

v1::SandboxSpec EnterPermish(v1::LaunchRequest& request) {
  if (InsideSandbox()) return EnterNested(request);
  const v1::Permissions& given = request.permissions();
  const std::string& known = request.platform().namespace_error();
  if (!given.full() && LandlockAbi() == 0) RequireNoRefusal(known);

  // Without --net the namespaces are known beforehand, and are made while the daemon works.
  const bool early = !given.full() && !given.net() && known.empty();
  std::string refusal;
  v1::LaunchReply reply = RequestLaunch(request, [&] {
    if (early) refusal = EnterNamespaces({.network = true, .processes = true});
  });
  if (!early) refusal = EnterNamespacesOf(reply.spec());
  return EnterOrAskAgain(request, std::move(reply), refusal);
}

int RunProbe() {
  const int abi = LandlockAbi();
  std::string problem = ProbeNamespaces();
  const char* tier = problem.empty() ? (abi > 0 ? "full" : "mounts")
                     : abi > 0       ? "landlock"
                                     : "none";
  if (problem.empty() && abi == 0) {
    problem = "this kernel has no Landlock; add landlock to the lsm= boot parameter";
  }
  std::printf("tier=%s\nlandlock_abi=%d\nproblem=%s\n", tier, abi, problem.c_str());
  return 0;
}

}  // namespace agentjail
