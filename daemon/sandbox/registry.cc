#include "daemon/sandbox/registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/config/policy_store.h"
#include "daemon/host/local_host.h"
#include "daemon/host/name_index.h"
#include "daemon/host/processes.h"
#include "daemon/sandbox/audit_rows.h"
#include "daemon/sandbox/handover_queue.h"
#include "daemon/sandbox/nesting.h"
#include "policy/launch/describe.h"

namespace agentjail {
namespace {

constexpr size_t kMaxNestedSandboxes = 256;
constexpr size_t kMaxNestedRequestBytes = 32 << 20;  // The daemon holds each while it runs.

// One part's failure must not keep the others from their work.
void CallCompanion(Sandbox& sandbox, size_t index, const std::function<void(Companion&)>& call) {
  try {
    call(*sandbox.companions[index]);
  } catch (const std::exception& error) {
    spdlog::error("{}: {}", sandbox.id, error.what());
  }
}

void ForEachCompanion(Sandbox& sandbox, const std::function<void(Companion&)>& call) {
  for (size_t i = 0; i < sandbox.companions.size(); ++i) CallCompanion(sandbox, i, call);
}

}  // namespace

void Registry::Start() {
  parts_.loop.Await([this] {
    unresumed_ = ReadKept(parts_.keeper);
    handover_socket_ = parts_.keeper.HandoverSocket();
    DrainHandovers();
    Resume();
    handover_watch_ = parts_.loop.WhenReadable(Duplicate(handover_socket_.get()),
                                               [this](int) { DrainHandovers(); });
  });
}

// A sandbox whose policy is broken waits, with its hooks denying, until that is mended.
void Registry::Resume() {
  std::vector<Sandbox*> running;
  std::erase_if(unresumed_, [&](KeptSandbox& kept) {
    Sandbox& sandbox = *kept.sandbox;
    try {
      parts_.preparer.Prepare(sandbox, &kept.resumption);
    } catch (const std::exception& error) {
      spdlog::error("{} is not served: {}", sandbox.id, error.what());
      sandbox.companions.clear();
      {
        const std::lock_guard lock(mutex_);
        unresumed_causes_[sandbox.id] = error.what();
      }
      if (sandbox.watches.empty()) OpenAgentSocket(sandbox);
      return false;
    }
    sandbox.watches.clear();
    Enlist(std::move(kept.sandbox));
    if (sandbox.ticket.empty() && sandbox.failure.empty()) running.push_back(&sandbox);
    const std::lock_guard lock(mutex_);
    unresumed_causes_.erase(sandbox.id);
    if (!sandbox.ticket.empty()) unfinished_launches_[sandbox.pid] = sandbox.id;
    return true;
  });
  Serve(running);
}

// A launcher whose answer was lost in a crash asks again.
void Registry::EndAbandonedLaunch(pid_t pid) {
  std::unique_lock lock(mutex_);
  const auto launch = unfinished_launches_.extract(pid);
  lock.unlock();
  if (!launch) return;
  parts_.loop.Await([&] {
    DrainHandovers();
    {
      const std::lock_guard again(mutex_);
      const auto found = live_.find(launch.mapped());
      if (found == live_.end() || found->second->ticket.empty()) return;
      found->second->failure = "the daemon died before it answered, and was asked again";
    }
    End(launch.mapped());
  });
}

v1::LaunchReply Registry::Admit(const v1::LaunchRequest& request, pid_t pid,
                                const Prepare& prepare) {
  const std::string random = RandomBytes(54);
  auto sandbox = std::make_unique<Sandbox>(Sandbox{.id = ToHex(random.substr(0, 6)),
                                                   .request = request,
                                                   .seed = random.substr(6, 32),
                                                   .ticket = random.substr(38),
                                                   .pid = pid,
                                                   .started = std::chrono::system_clock::now()});
  v1::LaunchReply reply;
  if (request.describe_only()) {
    prepare(*sandbox);
    reply.set_description(DescribeSpec(*sandbox->spec));
    return reply;
  }
  try {
    if (pid <= 0) {
      throw UserError(
          "the daemon cannot see this process, as when a container shares HOME; give the container "
          "its own HOME");
    }
    if (request.argv().empty()) throw UserError("no command given");
    sandbox->process = OpenProcess(pid);
    *reply.mutable_spec() = prepare(*sandbox);
    parts_.audit.Record(LaunchRow(*sandbox));
    if (sandbox->spec->enclosing.empty()) LeaveWithKeeper(parts_.keeper, *sandbox);
  } catch (const std::exception& error) {
    parts_.audit.RecordSoon(RefusedLaunchRow(*sandbox, error.what()));
    parts_.loop.Await([&] { ForEachCompanion(*sandbox, &Companion::Finish); });
    parts_.preparer.CleanUp(*sandbox);
    throw;
  }
  reply.mutable_spec()->set_ticket(sandbox->ticket);
  Enlist(std::move(sandbox));
  return reply;
}

void Registry::Enlist(std::unique_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  sandbox->watches.push_back(parts_.loop.WhenReadable(Duplicate(sandbox->process.get()),
                                                      [this, id = sandbox->id](int) { End(id); }));
  const std::string id = sandbox->id;
  live_[id] = std::move(sandbox);
}

v1::LaunchReply Registry::Launch(const v1::LaunchRequest& request, pid_t pid) {
  EndAbandonedLaunch(pid);
  return Admit(request, pid, [&](Sandbox& sandbox) { return parts_.preparer.Prepare(sandbox); });
}

v1::LaunchReply Registry::Narrow(const std::string& enclosing, const v1::LaunchRequest& request,
                                 pid_t pid) {
  const std::shared_ptr<const Spec> outer = SpecOf(enclosing);
  const bool in_place = ConfinedInPlace(outer->tier);
  if (in_place) pid = request.pid();  // The peer is the sandbox's supervisor.
  UniqueFd outer_users;
  {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(enclosing);
    if (found == live_.end() || outer->tier == Tier::kNone)
      throw UserError("this is no live sandbox");
    if (!in_place) outer_users = Duplicate(found->second->descriptors.at(kUserNamespace).get());
    size_t count = 0;
    size_t bytes = request.ByteSizeLong();
    for (const auto& [id, sandbox] : live_) {
      if (sandbox->spec->enclosing != enclosing) continue;
      ++count;
      bytes += sandbox->request.ByteSizeLong();
    }
    if (bytes > kMaxNestedRequestBytes) {
      throw UserError(
          "a sandbox's permish commands may have 32 MiB of arguments and variables in "
          "all; wait for some to end");
    }
    if (count >= kMaxNestedSandboxes) {
      throw UserError("a sandbox may run " + std::to_string(kMaxNestedSandboxes) +
                      " permish commands at once; wait for some to end");
    }
  }
  return Admit(request, pid, [&](Sandbox& sandbox) {
    sandbox.ticket.clear();
    if (NameIndex names; in_place) {
      return parts_.preparer.PrepareNested(sandbox, *outer, LocalHost(names));
    }
    v1::SandboxSpec spec = parts_.preparer.PrepareNested(sandbox, *outer, LocalHost(pid));
    if (spec.has_confinement() && !request.describe_only()) {
      BuildNestedTree(sandbox, outer_users.get(), *spec.mutable_confinement(), parts_.helper);
    }
    return spec;
  });
}

void Registry::DrainHandovers() {
  while (HasHandover(handover_socket_.get())) ReadHandover();
}

Sandbox* Registry::HolderOf(const std::string& ticket) {
  if (ticket.empty()) return nullptr;
  for (const KeptSandbox& kept : unresumed_) {
    if (kept.sandbox->ticket == ticket) return kept.sandbox.get();
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [id, sandbox] : live_) {
    if (sandbox->ticket == ticket) return sandbox.get();
  }
  return nullptr;
}

void Registry::ReadHandover() {
  Sandbox* sandbox = nullptr;
  TakeHandover(handover_socket_.get(), [&](Parcel parcel) {
    v1::Handover handover;
    if (handover.ParseFromString(parcel.data)) sandbox = HolderOf(handover.ticket());
    if (sandbox == nullptr) return;
    try {
      LeaveHandoverWithKeeper(parts_.keeper, sandbox->id, parcel);
    } catch (const std::exception& error) {
      spdlog::error("{} will not outlast a restart: {}", sandbox->id, error.what());
    }
    ApplyHandover(std::move(parcel), *sandbox);
  });
  if (sandbox == nullptr || !sandbox->failure.empty()) return;
  const auto is_it = [&](const KeptSandbox& kept) { return kept.sandbox.get() == sandbox; };
  if (std::ranges::none_of(unresumed_, is_it)) Serve({sandbox});
}

// Breadth first: each has its hook, and then its network, before any waits for a mount helper.
void Registry::Serve(const std::vector<Sandbox*>& sandboxes) {
  size_t most = 0;
  for (Sandbox* sandbox : sandboxes) {
    OpenAgentSocket(*sandbox);
    most = std::max(most, sandbox->companions.size());
  }
  for (size_t i = 0; i < most; ++i) {
    for (Sandbox* sandbox : sandboxes) {
      if (i >= sandbox->companions.size()) continue;
      CallCompanion(*sandbox, i, [&](Companion& companion) {
        companion.Start(sandbox->spec, sandbox->descriptors);
      });
    }
  }
}

void Registry::OpenAgentSocket(Sandbox& sandbox) {
  const auto listener = sandbox.descriptors.find(kAgentListener);
  if (listener == sandbox.descriptors.end()) return;
  sandbox.watches.push_back(
      parts_.serve_agent_socket(Duplicate(listener->second.get()), sandbox.id));
}

void Registry::End(const std::string& id) {
  DrainHandovers();  // A short command may be over before its handover is read.
  std::unique_ptr<Sandbox> sandbox;
  {
    const std::lock_guard lock(mutex_);
    sandbox = std::move(live_.at(id));
    live_.erase(id);
  }
  sandbox->watches.clear();
  const auto users = sandbox->descriptors.find(kUserNamespace);
  // A PID namespace ends its own processes.
  const bool sweep = users != sandbox->descriptors.end() && !sandbox->spec->private_processes;
  const size_t ended = sweep ? EndProcessesIn(users->second.get()) : 0;
  ForEachCompanion(*sandbox, &Companion::Finish);
  parts_.audit.RecordSoon(ExitRow(*sandbox, ended));
  DropFromKeeper(parts_.keeper, id);
  parts_.preparer.CleanUp(*sandbox);
}

std::shared_ptr<const Spec> Registry::Preview(const v1::Context& context,
                                              const std::string& agent) {
  return previews_.Fresh(context, agent);
}

std::shared_ptr<const Spec> Registry::RecentPreview(const v1::Context& context,
                                                    const std::string& agent) {
  return previews_.Recent(context, agent);
}

std::shared_ptr<const Spec> Registry::SpecOf(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(id);
  if (found != live_.end()) return found->second->spec;
  const auto cause = unresumed_causes_.find(id);
  if (cause == unresumed_causes_.end()) throw UserError("this sandbox has ended");
  throw UserError("the daemon restarted, and cannot serve this sandbox until this is mended: " +
                  cause->second);
}

std::vector<LiveSandbox> Registry::List() const {
  std::vector<LiveSandbox> list;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, sandbox] : live_)
    list.push_back({sandbox->pid, sandbox->started, sandbox->spec});
  std::ranges::sort(list, {}, &LiveSandbox::started);
  return list;
}

void Registry::ReloadPolicies() {
  parts_.loop.Await([this] {
    Resume();
    std::vector<Sandbox*> sandboxes;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [id, sandbox] : live_) {
        if (sandbox->spec->enclosing.empty()) sandboxes.push_back(sandbox.get());
      }
    }
    for (Sandbox* sandbox : sandboxes) Reload(*sandbox);
  });
}

void Registry::Reload(Sandbox& sandbox) {
  std::shared_ptr<const Policy> policy;
  try {
    policy = parts_.policies.Load(sandbox.request.context(), sandbox.policy_project);
  } catch (const std::exception& error) {
    spdlog::warn("{} keeps its last good policy: {}", sandbox.id, error.what());
    return;
  }
  if (policy == sandbox.spec->policy) return;
  const auto spec = std::make_shared<Spec>(*sandbox.spec);
  spec->policy = std::move(policy);
  {
    const std::lock_guard lock(mutex_);
    sandbox.spec = spec;
  }
  if (sandbox.ticket.empty())
    ForEachCompanion(sandbox, [&](Companion& companion) { companion.Update(spec); });
}

}  // namespace agentjail
