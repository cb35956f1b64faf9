#include "policy/launch/wire_spec.h"

#include "base/path.h"
#include "base/state.h"
#include "base/supervision.h"
#include "policy/files/session_view.h"
#include "policy/launch/in_place.h"
#include "policy/seatbelt/profile.h"

namespace agentjail {
namespace {

void AddGrant(v1::Confinement& confinement, std::string_view path, Access access, bool connect) {
  v1::LandlockGrant& grant = *confinement.add_grants();
  grant.set_path(std::string(path));
  grant.set_read(true);
  grant.set_write(access == Access::kWrite);
  grant.set_connect(connect);
}

void AddGrants(const Spec& spec, const MountPlan& plan, v1::Confinement& confinement) {
  // The tree holds nothing that may not be read. One rule on its root outlives files that are
  // replaced, and covers none that is reached through an inherited descriptor.
  if (!HidesByLandlock(spec)) AddGrant(confinement, "/", Access::kRead, false);
  AddGrant(confinement, "/dev", Access::kWrite, false);
  AddGrant(confinement, "/proc", Access::kWrite, false);
  AddGrant(confinement, kInsideDirectory, Access::kRead, true);
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.access == Access::kNone) continue;
    if (rule.backing == Backing::kHost && rule.kind == NodeKind::kAbsent) continue;
    if (rule.access == Access::kWrite || rule.connect || HidesByLandlock(spec)) {
      AddGrant(confinement, path, rule.access, rule.connect);
    }
    // A rule on a file dies when the file is replaced. Read-only mounts guard its neighbours.
    const bool replaceable = rule.kind == NodeKind::kFile && rule.backing == Backing::kHost;
    if (rule.access == Access::kWrite && replaceable && !HidesByLandlock(spec) &&
        (spec.permissions.empty() || plan.copied.contains(path))) {
      AddGrant(confinement, ParentOf(path), Access::kWrite, false);
    }
  }
}

void DescribeConfinement(const Spec& spec, const MountPlan& plan, v1::Confinement& confinement) {
  confinement.set_private_network(spec.private_network);
  confinement.set_private_processes(spec.private_processes);
  confinement.mutable_mounts()->Add(plan.steps.begin(), plan.steps.end());
  confinement.set_landlock(spec.tier == Tier::kFull || spec.tier == Tier::kLandlock);
  confinement.set_in_place(ConfinedInPlace(spec.tier));
  if (HasMounts(spec.tier)) AddGrants(spec, plan, confinement);
  if (spec.tier == Tier::kLandlock) DescribeSupervision(spec, confinement);
  if (spec.tier == Tier::kSeatbelt) {
    SeatbeltProfile profile = MakeSeatbeltProfile(spec);
    confinement.set_seatbelt_profile(std::move(profile.text));
    confinement.mutable_seatbelt_parameters()->Add(profile.parameters.begin(),
                                                   profile.parameters.end());
  }
  confinement.set_any_abstract_socket(spec.files.Governing("/").connect);
  confinement.set_seccomp_notifies(spec.report_listen || spec.tier == Tier::kLandlock);
  for (const NetlinkBatch& batch : spec.netlink) {
    v1::NetlinkBatch& sent = *confinement.add_netlink();
    sent.set_protocol(batch.protocol);
    sent.set_messages(batch.messages);
  }
}

v1::Listener::Kind ToWire(Listener::Kind kind) {
  if (kind == Listener::Kind::kUnix) return v1::Listener::UNIX;
  return kind == Listener::Kind::kTcp ? v1::Listener::TCP : v1::Listener::UDP;
}

}  // namespace

v1::SandboxSpec ToWireSpec(const Spec& spec, const MountPlan& plan) {
  v1::SandboxSpec wire;
  wire.set_id(spec.id);
  if (spec.tier != Tier::kNone) DescribeConfinement(spec, plan, *wire.mutable_confinement());
  for (const Listener& listener : spec.listeners) {
    // Without a network namespace, the daemon answers on these in another way.
    const bool is_daemons =
        listener.kind == Listener::Kind::kTcp && listener.name != kSupervisorListener;
    if (is_daemons && ConfinedInPlace(spec.tier)) continue;
    v1::Listener& sent = *wire.add_listeners();
    sent.set_name(listener.name);
    sent.set_kind(ToWire(listener.kind));
    sent.set_address(listener.address);
    sent.set_port(listener.port);
  }
  if (ShowsSessionCopy(spec)) {
    wire.mutable_confinement()->set_session_copy(OnHost(spec, spec.project));
    wire.mutable_confinement()->set_session_place(spec.project);
  }
  wire.set_program(spec.program);
  for (const std::string& word : spec.argv) wire.add_argv(word);
  for (std::string& entry : ToEntries(spec.environment)) wire.add_environment(std::move(entry));
  wire.set_directory(spec.directory);
  for (const std::string& notice : spec.notices) wire.add_notices(notice);
  return wire;
}

}  // namespace agentjail
