#include "daemon/sandbox/registry.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "daemon/config/policy_store.h"
#include "daemon/host/local_host.h"
#include "daemon/host/processes.h"
#include "daemon/sandbox/audit_rows.h"
#include "daemon/sandbox/nesting.h"
#include "policy/launch/describe.h"

namespace agentjail {
namespace {

constexpr std::ptrdiff_t kMaxNestedSandboxes = 256;

// One part's failure must not keep the others from their work.
void ForEachCompanion(Sandbox& sandbox, const std::function<void(Companion&)>& call) {
  for (const std::unique_ptr<Companion>& companion : sandbox.companions) {
    try {
      call(*companion);
    } catch (const std::exception& error) {
      spdlog::error("{}: {}", sandbox.id, error.what());
    }
  }
}

bool IsReadable(int fd) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, 0) == 1;
}

}  // namespace

void Registry::Start(std::vector<std::vector<UniqueFd>> kept, UniqueFd handover_listener) {
  parts_.loop.Await([&] {
    for (std::vector<UniqueFd>& descriptors : kept) {
      try {
        unresumed_.push_back(ReadKept(std::move(descriptors)));
      } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
      }
    }
    Resume();
    handover_listener_ = handover_listener.get();
    handover_watch_ =
        parts_.loop.WhenReadable(std::move(handover_listener), [this](int) { AcceptHandovers(); });
  });
}

void Registry::Flush() {
  parts_.loop.Await([this] { DrainHandovers(); });
}

// A sandbox whose policy is broken waits, with its hooks denying, until that is mended.
void Registry::Resume() {
  std::erase_if(unresumed_, [&](KeptSandbox& kept) {
    try {
      parts_.preparer.Prepare(*kept.sandbox, &kept.resumption);
    } catch (const std::exception& error) {
      spdlog::error("{} is not served: {}", kept.sandbox->id, error.what());
      kept.sandbox->companions.clear();
      return false;
    }
    Serve(Enlist(std::move(kept.sandbox)));
    return true;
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

Sandbox& Registry::Enlist(std::unique_ptr<Sandbox> sandbox) {
  const std::lock_guard lock(mutex_);
  sandbox->watches.push_back(parts_.loop.WhenReadable(Duplicate(sandbox->process.get()),
                                                      [this, id = sandbox->id](int) { End(id); }));
  const std::string id = sandbox->id;
  return *(live_[id] = std::move(sandbox));
}

v1::LaunchReply Registry::Launch(const v1::LaunchRequest& request, pid_t pid) {
  return Admit(request, pid, [&](Sandbox& sandbox) { return parts_.preparer.Prepare(sandbox); });
}

v1::LaunchReply Registry::Narrow(const std::string& enclosing, const v1::LaunchRequest& request,
                                 pid_t pid) {
  const std::shared_ptr<const Spec> outer = SpecOf(enclosing);
  UniqueFd outer_users;
  {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(enclosing);
    if (found == live_.end() || outer->tier == Tier::kNone)
      throw UserError("this is no live sandbox");
    outer_users = Duplicate(found->second->descriptors.at(kUserNamespace).get());
    const auto nested = [&](const auto& entry) {
      return entry.second->spec->enclosing == enclosing;
    };
    if (std::ranges::count_if(live_, nested) >= kMaxNestedSandboxes) {
      throw UserError("a sandbox may run " + std::to_string(kMaxNestedSandboxes) +
                      " permish commands at once; wait for some to end");
    }
  }
  return Admit(request, pid, [&](Sandbox& sandbox) {
    sandbox.ticket.clear();
    v1::SandboxSpec spec = parts_.preparer.PrepareNested(sandbox, *outer, LocalHost(pid));
    if (spec.has_confinement() && !request.describe_only()) {
      BuildNestedTree(sandbox, outer_users.get(), *spec.mutable_confinement(), parts_.helper);
    }
    return spec;
  });
}

void Registry::AcceptHandovers() {
  while (UniqueFd connection{accept4(handover_listener_, nullptr, nullptr, SOCK_CLOEXEC)}) {
    const int fd = connection.get();
    handovers_[fd] =
        parts_.loop.WhenReadable(std::move(connection), [this](int ready) { ReadHandover(ready); });
  }
}

void Registry::DrainHandovers() {
  AcceptHandovers();
  std::vector<int> ready;
  for (const auto& [fd, watch] : handovers_) {
    if (IsReadable(fd)) ready.push_back(fd);
  }
  for (const int fd : ready) ReadHandover(fd);
}

void Registry::ReadHandover(int connection) {
  const auto watch = handovers_.extract(connection);
  std::optional<Parcel> parcel = ReceiveParcel(connection);
  v1::Handover handover;
  if (!parcel || !handover.ParseFromString(parcel->data) || handover.ticket().empty()) return;

  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      live_, [&](const auto& entry) { return entry.second->ticket == handover.ticket(); });
  if (found == live_.end()) return;
  Sandbox& sandbox = *found->second;
  sandbox.ticket.clear();
  sandbox.failure = handover.failure();
  if (parcel->descriptors.size() != static_cast<size_t>(handover.names_size())) {
    sandbox.failure = "the daemon is out of descriptors";
  }
  if (!sandbox.failure.empty()) return;
  for (int i = 0; i < handover.names_size(); ++i) {
    sandbox.descriptors[handover.names(i)] = std::move(parcel->descriptors[i]);
  }
  lock.unlock();
  Serve(sandbox);
  LeaveWithKeeper(parts_.keeper, sandbox);
}

void Registry::Serve(Sandbox& sandbox) {
  ForEachCompanion(
      sandbox, [&](Companion& companion) { companion.Start(sandbox.spec, sandbox.descriptors); });
  if (const auto listener = sandbox.descriptors.find(kAgentListener);
      listener != sandbox.descriptors.end()) {
    sandbox.watches.push_back(
        parts_.serve_agent_socket(Duplicate(listener->second.get()), sandbox.id));
  }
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
  parts_.keeper.Drop(id);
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
  if (found == live_.end()) throw UserError("this sandbox has ended");
  return found->second->spec;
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
    policy = parts_.policies.Load(sandbox.request.context(), sandbox.spec->project);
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
