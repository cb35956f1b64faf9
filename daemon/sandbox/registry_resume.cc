// The registry's part in taking over from an earlier process.

#include <spdlog/spdlog.h>

#include "daemon/sandbox/registry.h"

namespace agentjail {
namespace {

// Returns the error, with the sandbox as it was, or "".
std::string PrepareAgain(const Preparer& preparer, Sandbox& sandbox, const Resumption& resumption) {
  std::shared_ptr<const Spec> spec = sandbox.spec;
  auto companions = std::exchange(sandbox.companions, {});
  try {
    preparer.Prepare(sandbox, &resumption);
    return "";
  } catch (const std::exception& error) {
    spdlog::error("{} is not served: {}", sandbox.id, error.what());
    sandbox.spec = std::move(spec);
    sandbox.companions = std::move(companions);
    return std::string(
               "the daemon restarted, and cannot serve this sandbox until this is mended: ") +
           error.what();
  }
}

bool IsHandedOver(const Sandbox& sandbox) {
  return sandbox.ticket.empty() && sandbox.failure.empty();
}

}  // namespace

void Registry::Start() {
  parts_.loop.Await([this] {
    inherited_ = ReadKept(parts_.keeper);
    handover_socket_ = parts_.keeper.HandoverSocket();
    DrainHandovers();
    Resume();
    std::set<std::string> live;
    for (const Sandbox* sandbox : Listed()) live.insert(sandbox->id);
    leftovers_.SweepAllBut(live);
    handover_watch_ = parts_.loop.WhenReadable(Duplicate(handover_socket_.get()),
                                               [this](int) { DrainHandovers(); });
  });
}

void Registry::Resume() {
  std::vector<Sandbox*> running;
  for (KeptSandbox& kept : std::exchange(inherited_, {})) {
    Sandbox& sandbox = *kept.sandbox;
    std::string cause = PrepareAgain(parts_.preparer, sandbox, kept.resumption);
    if (!cause.empty()) {
      try {
        parts_.preparer.PrepareGuardsOnly(sandbox, kept.resumption);
      } catch (const std::exception& error) {
        if (!sandbox.spec) sandbox.spec = std::make_shared<Spec>(Spec{.id = sandbox.id});
        EndUnguarded(sandbox, std::string("a guard cannot start: ") + error.what());
      }
    }
    {
      const std::lock_guard lock(mutex_);
      if (!cause.empty()) unserved_[sandbox.id] = {std::move(kept.resumption), std::move(cause)};
      if (!sandbox.ticket.empty()) unfinished_launches_[sandbox.pid] = sandbox.id;
    }
    Enlist(std::move(kept.sandbox));
    if (IsHandedOver(sandbox)) running.push_back(&sandbox);
  }
  Serve(running);
}

// Each leaves the list while it is prepared, since other threads read a listed one's spec.
void Registry::RetryUnserved() {
  std::vector<Sandbox*> running;
  for (Sandbox* listed : Listed()) {
    std::unique_lock lock(mutex_);
    const auto waiting = unserved_.find(listed->id);
    if (waiting == unserved_.end()) continue;
    auto node = live_.extract(listed->id);
    lock.unlock();
    std::string cause = PrepareAgain(parts_.preparer, *listed, waiting->second.resumption);
    if (!cause.empty()) {
      lock.lock();
      waiting->second.cause = std::move(cause);
      live_.insert(std::move(node));
      continue;
    }
    listed->watches.clear();
    Enlist(std::move(node.mapped()));
    if (IsHandedOver(*listed)) running.push_back(listed);
    lock.lock();
    unserved_.erase(waiting);
  }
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

}  // namespace agentjail
