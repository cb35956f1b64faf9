#include "daemon/sandbox/prepare.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/directories.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/supervision.h"
#include "daemon/agents/prepare.h"
#include "daemon/config/policy_store.h"
#include "daemon/files/file_guards.h"
#include "daemon/host/local_host.h"
#include "daemon/host/processes.h"
#include "daemon/http/prepare.h"
#include "daemon/network/loopback.h"
#include "daemon/network/network.h"
#include "daemon/outside/editor.h"
#include "daemon/outside/outside.h"
#include "daemon/sandbox/own_files.h"
#include "daemon/sandbox/syscall_filter.h"
#include "daemon/sessions/sessions.h"
#include "policy/agents/profile.h"
#include "policy/config/build.h"
#include "policy/config/settings.h"
#include "policy/files/own_paths.h"
#include "policy/files/permish.h"
#include "policy/files/resolve.h"
#include "policy/launch/in_place.h"
#include "policy/launch/loosenings.h"
#include "policy/launch/tier.h"
#include "policy/launch/variables.h"
#include "policy/launch/wire_spec.h"
#include "policy/secrets/environment.h"

namespace agentjail {
namespace {

// The spec is resolved here and applied there, so both must see the same files.
void RequireSameFiles(const v1::Platform& platform) {
  for (const v1::FileIdentity& theirs : platform.files()) {
    struct stat ours {};
    const bool seen = stat(theirs.path().c_str(), &ours) == 0;
    if (!seen && errno == EACCES) continue;
    if (!seen || static_cast<uint64_t>(ours.st_dev) != theirs.device() ||
        ours.st_ino != theirs.inode()) {
      throw UserError(
          "the daemon sees another " + theirs.path() +
          " than this process, as when a container shares HOME; give the container its own "
          "HOME, or run `agentjailctl daemon stop` once no sandbox runs, and launch again");
    }
  }
}

std::string RequireDirectory(const Host& host, const std::string& path) {
  if (!path.starts_with('/')) throw UserError("the working directory must be an absolute path");
  return ResolvePath(host, path).path;
}

void AddAgentSocket(Spec& spec, const std::string& scratch_directory) {
  if (ConfinedInPlace(spec.tier)) spec.inside_directory = JoinPath(scratch_directory, "inside");
  spec.agent_socket = spec.tier == Tier::kNone
                          ? scratch_directory + ".sock"
                          : JoinPath(spec.inside_directory, BaseName(kInsideSocket));
  spec.listeners.push_back(
      {.name = kAgentListener, .kind = Listener::Kind::kUnix, .address = spec.agent_socket});
}

void MakeCaches(const Spec& spec) {
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.path_class == PathClass::kCache) MakeDirectories(rule.content);
  }
}

void NoteCopies(const MountPlan& plan, Spec& spec) {
  for (const std::string& path : plan.copied) {
    spec.notices.push_back(AbbreviateHome(path, spec.home) +
                           " is saved back to HOME; other files made beside it vanish at exit");
  }
}

v1::SandboxSpec ToLaunchersSpec(const Spec& spec, const MountPlan& plan) {
  v1::SandboxSpec wire = ToWireSpec(spec, plan);
  if (wire.has_confinement() && !spec.macos) {
    wire.mutable_confinement()->set_seccomp(SyscallFilter(spec));
  }
  return wire;
}

}  // namespace

std::string Preparer::ScratchDirectory(const std::string& id) const {
  return JoinPath(parts_.state_directory, "run/" + (id.empty() ? "preview" : id));
}

Spec Preparer::NewSpec(const Sandbox& sandbox, const Host& host) const {
  const v1::LaunchRequest& request = sandbox.request;
  Spec spec{.id = sandbox.id,
            .uid = geteuid(),
            .interactive = request.interactive(),
            .home = parts_.home,
            .state_directory = parts_.state_directory,
            .program_directory = parts_.program_directory,
            .directory = RequireDirectory(host, request.context().directory()),
            .program = request.program(),
            .argv = {request.argv().begin(), request.argv().end()}};
  if (Contains("/dev", request.platform().terminal()))
    spec.terminal = request.platform().terminal();
  for (const std::string& entry : request.context().environment())
    AddEntry(spec.launch_environment, entry);
  spec.environment = spec.launch_environment;
  spec.proxy_address = request.proxy_address();
  spec.session = request.session().empty() ? request.context().session() : request.session();
  spec.macos = request.platform().system() == "macos";
  spec.user_temporary_directory = request.platform().temporary_directory();
  if (request.has_permissions()) {
    const v1::Permissions& permissions = request.permissions();
    spec.permissions = permissions.label().empty() ? "read" : permissions.label();
    spec.project = RequireDirectory(host, permissions.workspace());
    if (!permissions.full()) spec.directory = spec.project;
  } else {
    spec.project = FindProject(host, spec.directory, spec.home);
  }
  return spec;
}

// `host` remembers, so it is first asked about files once the other steps have made theirs.
void Preparer::RunSteps(Sandbox& sandbox, Preparation& preparation, const Host& host) const {
  Spec& spec = preparation.spec;
  const auto keep = [&](std::unique_ptr<Companion> companion) {
    if (companion) sandbox.companions.push_back(std::move(companion));
  };
  if (sandbox.request.has_permissions()) {
    const v1::Permissions& permissions = sandbox.request.permissions();
    if (permissions.full()) return;
    if (permissions.net() && IsRelayed(spec)) {
      spec.notices.emplace_back(
          "the policy sets sandbox.required, so --net reaches the allowed hosts only");
      keep(parts_.network.Prepare(preparation, nullptr));
      std::ranges::copy(spec.policy->settings->loosenings(), std::back_inserter(spec.notices));
      NoteOpenedHosts(spec);
    }
    ResolvePermishFiles(spec, host, permissions, nullptr);
    return;
  }
  spec.notices.insert(spec.notices.end(), spec.policy->notices.begin(), spec.policy->notices.end());
  IdentifyAgent(spec, preparation.host, sandbox.request.agent());
  Sessions::Continue(spec);
  outside::ConnectEditor(preparation);
  keep(parts_.network.Prepare(preparation, PrepareHttp(preparation)));
  NoteOpenedHosts(spec);
  FilterEnvironment(spec);
  keep(PrepareAgent(preparation));
  keep(parts_.outside.Prepare(preparation));
  SpareGitConfig(spec, host);
  if (ConfinedInPlace(spec.tier)) MoveStandIns(spec);
  ResolveFiles(spec, host);
}

v1::SandboxSpec Preparer::Prepare(Sandbox& sandbox, const Resumption* resumption) const {
  const v1::LaunchRequest& request = sandbox.request;
  if (resumption == nullptr) RequireSameFiles(request.platform());
  const auto spec = std::make_shared<Spec>(NewSpec(sandbox, parts_.host));
  if (resumption != nullptr) spec->project = resumption->project;
  parts_.sessions.FindProject(sandbox, *spec);
  sandbox.policy_project = spec->project;
  spec->policy = parts_.policies.Load(request.context(), spec->project);
  if (resumption != nullptr) {
    // A running sandbox is what it is, whatever the policy now says of new ones.
    auto policy = std::make_shared<Policy>(*spec->policy);
    policy->sandbox.enabled = !resumption->unconfined;
    policy->sandbox.required &= !resumption->unconfined;
    spec->policy = std::move(policy);
  }
  ChooseTier(*spec, request);
  NoteLandlockLimit(*spec, KernelLandlockAbi());
  parts_.sessions.Enter(sandbox, *spec, resumption != nullptr);

  const RememberingHost host(parts_.sessions.HostOf(*spec));
  Preparation preparation{.spec = *spec,
                          .host = parts_.sessions.HostOf(*spec),
                          .audit = parts_.audit,
                          .scratch_directory = ScratchDirectory(sandbox.id),
                          .seed = sandbox.seed,
                          .resumed = resumption != nullptr,
                          .describe_only = request.describe_only(),
                          .descriptors = &sandbox.descriptors};
  AddAgentSocket(*spec, preparation.scratch_directory);
  RunSteps(sandbox, preparation, host);
  if (resumption != nullptr) spec->files = resumption->files;
  SetSandboxVariables(*spec, host);
  sandbox.spec = spec;
  if (request.describe_only()) return {};

  if (spec->tier == Tier::kNone) {
    // agentjail-netproxy runs no command, so the other notices are not about it.
    if (!spec->proxy_address.empty()) spec->notices = spec->policy->settings->loosenings();
    MakeDirectories(std::string(ParentOf(spec->agent_socket)));
    return ToLaunchersSpec(*spec, {});
  }
  MakeCaches(*spec);
  MountPlan plan;
  if (HasMounts(spec->tier)) {
    plan = PlanMounts(*spec, spec->files, host);
  } else if (resumption == nullptr) {
    MakeOwnFiles(*spec);
  }
  NoteCopies(plan, *spec);
  if (resumption == nullptr) {
    std::ranges::move(parts_.guards.TakeReports(spec->project), std::back_inserter(spec->notices));
  }
  v1::SandboxSpec wire = ToLaunchersSpec(*spec, plan);
  if (std::ranges::count(spec->listeners, kSupervisorListener, &Listener::name) > 0) {
    wire.mutable_confinement()->mutable_supervision()->set_relay_key(LoopbackKey(preparation));
  }
  for (auto& guard : parts_.guards.Guard(spec, std::move(plan), resumption != nullptr)) {
    sandbox.companions.push_back(std::move(guard));
  }
  return wire;
}

void Preparer::PrepareGuardsOnly(Sandbox& sandbox, const Resumption& resumption) const {
  const auto spec = std::make_shared<Spec>(NewSpec(sandbox, parts_.host));
  spec->project = resumption.project;
  spec->files = resumption.files;
  auto policy = std::make_shared<Policy>(BuildPolicy({}, parts_.home));
  policy->sandbox.enabled = !resumption.unconfined;
  spec->policy = std::move(policy);
  sandbox.spec = spec;
  ChooseTier(*spec, sandbox.request);
  if (spec->tier == Tier::kNone) return;
  const RememberingHost host(parts_.sessions.HostOf(*spec));
  sandbox.companions = parts_.guards.Guard(
      spec, HasMounts(spec->tier) ? PlanMounts(*spec, spec->files, host) : MountPlan(),
      /*resumed=*/true);
}

v1::SandboxSpec Preparer::PrepareNested(Sandbox& sandbox, const Spec& enclosing,
                                        const Host& inside) const {
  v1::LaunchRequest& request = sandbox.request;
  if (!request.has_permissions()) throw UserError("inside a sandbox, only permish can launch");
  request.mutable_platform()->Clear();  // The caller's word counts for nothing.
  request.mutable_platform()->set_landlock_abi(enclosing.landlock_abi);
  if (enclosing.tier == Tier::kLandlock) {
    request.mutable_platform()->set_namespace_error("the enclosing sandbox has no namespaces");
  }

  const RememberingHost host(inside);
  const auto spec = std::make_shared<Spec>(NewSpec(sandbox, host));
  spec->session = enclosing.session;
  spec->enclosing = enclosing.id;
  spec->policy = enclosing.policy;
  spec->inside_directory = enclosing.inside_directory;
  if (request.permissions().full()) {
    spec->private_network = false;
    spec->notices.emplace_back("--full does not lift the sandbox that this runs in");
  } else {
    ChooseTier(*spec, request);
    NoteLandlockLimit(*spec, KernelLandlockAbi());
    ResolvePermishFiles(*spec, host, request.permissions(), &enclosing);
  }
  SetSandboxVariables(*spec, host);
  sandbox.spec = spec;
  if (ConfinedInPlace(spec->tier) && !request.describe_only()) MakeOwnFiles(*spec);
  return ToLaunchersSpec(
      *spec, HasMounts(spec->tier) ? PlanMounts(*spec, spec->files, host) : MountPlan());
}

void Preparer::CleanUp(const Sandbox& sandbox) const try {
  const std::string scratch = ScratchDirectory(sandbox.id);
  if (sandbox.spec && sandbox.spec->tier == Tier::kNone) unlink((scratch + ".sock").c_str());
  RemoveTree(scratch);
  if (sandbox.spec && ConfinedInPlace(sandbox.spec->tier)) {
    std::error_code ignored;  // permish's, inside a sandbox: the rest goes with that one.
    std::filesystem::remove_all(OwnTemporaryDirectory(*sandbox.spec), ignored);
  }
} catch (const std::system_error& error) {
  spdlog::warn("{} leaves files for the next daemon to sweep: {}", sandbox.id, error.what());
}

}  // namespace agentjail
