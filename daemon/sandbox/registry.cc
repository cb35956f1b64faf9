#include "daemon/sandbox/registry.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <climits>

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
#include "daemon/sandbox/terminal.h"
#include "policy/launch/describe.h"
#include "policy/launch/tier.h"

namespace agentjail {
namespace {

constexpr size_t kMaxNestedSandboxes = 256;
constexpr size_t kMaxNestedRequestBytes = 32 << 20;  // The daemon holds each while it runs.

constexpr char kStopping[] = "the daemon is stopping; try again";

// One part's failure must not keep the others from their work.
void CallCompanions(Sandbox& sandbox, const std::string& work,
                    const std::function<void(Companion&)>& call) {
  for (const std::unique_ptr<Companion>& companion : sandbox.companions) {
    try {
      call(*companion);
    } catch (const std::exception& error) {
      spdlog::error("{}: {} failed: {}", sandbox.id, work, error.what());
      sandbox.remarks.push_back(work + " failed: " + error.what());
    }
  }
}

void FinishCompanions(Sandbox& sandbox) {
  CallCompanions(sandbox, "a step after the exit", &Companion::Finish);
}

// Returns whether the launcher was waiting to hear it.
bool AnswerLauncher(Sandbox& sandbox, std::string_view answer) {
  const auto pipe = sandbox.descriptors.extract(kAnswerPipe);
  return pipe &&
         write(pipe.mapped().get(), answer.data(), std::min<size_t>(answer.size(), PIPE_BUF)) > 0;
}

}  // namespace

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
    if (const std::lock_guard lock(mutex_); stopping_) throw UserError(kStopping);
    sandbox->process = OpenProcess(pid);
    *reply.mutable_spec() = prepare(*sandbox);
    parts_.audit.Record(LaunchRow(*sandbox));
    leftovers_.Register(*sandbox);
    if (sandbox->spec->enclosing.empty()) LeaveWithKeeper(parts_.keeper, *sandbox);
  } catch (const ConsentNeeded& cause) {  // Nothing has been made yet.
    parts_.audit.RecordSoon(RefusedLaunchRow(
        *sandbox, std::string("it needs consent to run with no sandbox, since ") + cause.what()));
    reply.Clear();
    reply.set_description(cause.what());
    return reply;
  } catch (const std::exception& error) {
    parts_.audit.RecordSoon(RefusedLaunchRow(*sandbox, error.what()));
    parts_.loop.Await([&] { FinishCompanions(*sandbox); });
    leftovers_.Unregister(sandbox->id);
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
  leftovers_.RetryUnsaved();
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
  for (const KeptSandbox& kept : inherited_) {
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
    std::string problem;
    try {
      LeaveHandoverWithKeeper(parts_.keeper, sandbox->id, parcel);
    } catch (const std::exception& error) {
      problem = std::string("the daemon cannot keep it through a restart: ") + error.what();
    }
    ApplyHandover(std::move(parcel), *sandbox);
    if (sandbox->failure.empty()) sandbox->failure = problem;
  });
  if (sandbox == nullptr) return;
  if (!sandbox->failure.empty()) {
    AnswerLauncher(*sandbox, sandbox->failure);
  } else if (inherited_.empty()) {
    Serve({sandbox});
  }
}

// Breadth first: each has its hook, and then its network, before any waits for a mount helper.
// After a failure the rest still start, since each has work to do at the exit.
void Registry::Serve(const std::vector<Sandbox*>& sandboxes) {
  std::map<Sandbox*, std::string> problems;
  const auto attempt = [&](Sandbox* sandbox, const std::function<void()>& start) {
    try {
      start();
    } catch (const std::exception& error) {
      spdlog::error("{}: a guard cannot start: {}", sandbox->id, error.what());
      problems.emplace(sandbox, std::string("a guard cannot start: ") + error.what());
    }
  };
  size_t most = 0;
  for (Sandbox* sandbox : sandboxes) {
    attempt(sandbox, [&] { OpenAgentSocket(*sandbox); });
    most = std::max(most, sandbox->companions.size());
  }
  for (size_t i = 0; i < most; ++i) {
    for (Sandbox* sandbox : sandboxes) {
      if (i >= sandbox->companions.size()) continue;
      attempt(sandbox, [&] { sandbox->companions[i]->Start(sandbox->spec, sandbox->descriptors); });
    }
  }
  for (Sandbox* sandbox : sandboxes) Conclude(*sandbox, problems[sandbox]);
}

// Lets the launcher go on, or refuses it. A command that runs already is ended by a `problem`.
void Registry::Conclude(Sandbox& sandbox, const std::string& problem) {
  std::string refusal = problem.empty() ? WhyUnserved(sandbox.id) : problem;
  if (const std::lock_guard lock(mutex_); stopping_) refusal = kStopping;
  if (AnswerLauncher(sandbox, refusal.empty() ? kGuarded : refusal)) {
    sandbox.failure = refusal;
  } else if (!problem.empty()) {
    EndUnguarded(sandbox, problem);
  }
}

void Registry::OpenAgentSocket(Sandbox& sandbox) {
  const auto listener = sandbox.descriptors.find(kAgentListener);
  if (listener == sandbox.descriptors.end()) return;
  sandbox.watches.push_back(
      parts_.serve_agent_socket(Duplicate(listener->second.get()), sandbox.id));
}

void Registry::End(const std::string& id) {
  DrainHandovers();  // It may say why the launcher gave up.
  std::unique_ptr<Sandbox> sandbox;
  bool unserved = false;
  {
    const std::lock_guard lock(mutex_);
    unserved = unserved_.erase(id) > 0;
    sandbox = std::move(live_.at(id));
    live_.erase(id);
  }
  sandbox->watches.clear();
  const auto users = sandbox->descriptors.find(kUserNamespace);
  // A PID namespace ends its own processes.
  const bool sweep = users != sandbox->descriptors.end() && !sandbox->spec->private_processes;
  const size_t ended = sweep ? EndProcessesIn(users->second.get()) : 0;
  FinishCompanions(*sandbox);
  TellTerminal(*sandbox->spec, sandbox->remarks);
  parts_.audit.RecordSoon(ExitRow(*sandbox, ended));
  leftovers_.Unregister(id);
  DropFromKeeper(parts_.keeper, id);
  // An unserved one had no companion to save its state.
  unserved ? leftovers_.Sweep({id}) : parts_.preparer.CleanUp(*sandbox);
}

std::shared_ptr<const Spec> Registry::PreviewOn(const v1::Platform& platform,
                                                const v1::Context& context,
                                                const std::string& agent) {
  return previews_.Fresh(context, agent, &platform);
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
  if (const auto waiting = unserved_.find(id); waiting != unserved_.end()) {
    throw UserError(waiting->second.cause);
  }
  const auto found = live_.find(id);
  if (found == live_.end()) throw UserError("this sandbox has ended");
  return found->second->spec;
}

std::string Registry::WhyUnserved(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = unserved_.find(id);
  return found == unserved_.end() ? "" : found->second.cause;
}

// For the loop's thread, which alone removes one.
std::vector<Sandbox*> Registry::Listed() const {
  std::vector<Sandbox*> sandboxes;
  const std::lock_guard lock(mutex_);
  sandboxes.reserve(live_.size());
  for (const auto& [id, sandbox] : live_) sandboxes.push_back(sandbox.get());
  std::ranges::sort(sandboxes, {}, &Sandbox::started);
  return sandboxes;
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
    RetryUnserved();
    for (Sandbox* sandbox : Listed()) {
      if (sandbox->spec->enclosing.empty() && WhyUnserved(sandbox->id).empty()) Reload(*sandbox);
    }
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
  if (!sandbox.ticket.empty()) return;
  CallCompanions(sandbox, "a change of policy", [&](Companion& each) { each.Update(spec); });
}

}  // namespace agentjail
