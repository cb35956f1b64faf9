#include "daemon/sessions/claims.h"

#include <csignal>

#include "base/error.h"
#include "daemon/host/event_loop.h"
#include "daemon/host/processes.h"

namespace agentjail::sessions {
namespace {

using std::chrono::seconds;

constexpr seconds kTidyingTime(30);

// An interactive shell ignores SIGTERM.
constexpr std::pair<int, seconds> kStopSignals[] = {
    {SIGTERM, seconds(3)}, {SIGHUP, seconds(2)}, {SIGKILL, kTidyingTime}};

}  // namespace

const Claims::Holder* Claims::Settled(std::unique_lock<std::mutex>& lock, const std::string& name) {
  released_.wait_for(lock, kTidyingTime, [&] {
    return !holders_.contains(name) || !HasExited(holders_.at(name).process.get());
  });
  return holders_.contains(name) ? &holders_.at(name) : nullptr;
}

Claims::Claim Claims::Take(const std::string& name, pid_t pid, int process) {
  std::unique_lock lock(mutex_);
  // A launcher that is refused its namespaces asks a second time.
  if (const Holder* other = Settled(lock, name);
      other != nullptr && (other->pid != pid || pid == 0)) {
    if (other->pid == 0) throw UserError("the session " + name + " is being deleted");
    throw UserError("the session " + name + " is already active, as process " +
                    std::to_string(other->pid) + "; choose another name, or run: agentjailctl " +
                    "session stop " + name);
  }
  UniqueFd own = process == -1 ? UniqueFd() : Duplicate(process);
  Holder& holder = holders_[name];
  holder = {pid, std::move(own), holder.claims + 1};
  return {this, [this, name](void*) {
            const std::lock_guard releasing(mutex_);
            if (--holders_.at(name).claims == 0) holders_.erase(name);
            released_.notify_all();
          }};
}

pid_t Claims::RunningIn(const std::string& name) {
  std::unique_lock lock(mutex_);
  const Holder* holder = Settled(lock, name);
  return holder == nullptr ? 0 : holder->pid;
}

void Claims::Stop(const std::string& name) {
  std::unique_lock lock(mutex_);
  const Holder* holder = Settled(lock, name);
  if (holder == nullptr || holder->pid == 0) return;
  const pid_t pid = holder->pid;
  const auto is_gone = [&] { return !holders_.contains(name) || holders_.at(name).pid != pid; };
  for (const auto& [number, patience] : kStopSignals) {
    if (!HasExited(holders_.at(name).process.get())) kill(pid, number);
    if (released_.wait_for(lock, patience, is_gone)) return;
  }
  throw UserError("process " + std::to_string(pid) + " of the session " + name +
                  " does not end, as when it waits for a disk; try again later");
}

}  // namespace agentjail::sessions
