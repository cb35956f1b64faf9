#include "daemon/sandbox/end_processes.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <map>
#include <system_error>
#include <thread>

#include "daemon/host/processes.h"
#include "daemon/sandbox/process_facts.h"
#include "daemon/sandbox/sandbox.h"

namespace agentjail {
namespace {

// Together they stay below the five seconds for which the next daemon waits for the lock.
constexpr std::chrono::milliseconds kTimeToExit(3000);
constexpr std::chrono::milliseconds kTimeToDie(500);

class ProcessSet {
 public:
  void Add(pid_t pid, int process) { members_.emplace(pid, Duplicate(process)); }

  void AddDescendantsOf(pid_t ancestor) {
    for (std::vector<pid_t> unseen = ChildrenOf(ancestor); !unseen.empty();) {
      const pid_t pid = unseen.back();
      unseen.pop_back();
      try {
        members_.insert_or_assign(pid, OpenProcess(pid));
      } catch (const std::system_error&) {
        continue;  // It has ended.
      }
      std::ranges::copy(ChildrenOf(pid), std::back_inserter(unseen));
    }
  }

  void Signal(int number) const {
    for (const auto& [pid, process] : members_) {
      if (!HasExited(process.get())) kill(pid, number);
    }
  }

  void Await(std::chrono::milliseconds patience) const {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (const auto& [pid, process] : members_) {
      while (!HasExited(process.get()) && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    }
  }

 private:
  std::map<pid_t, UniqueFd> members_;
};

}  // namespace

LaunchedProcess::LaunchedProcess(const Sandbox& sandbox)
    : pid(sandbox.pid),
      process(Duplicate(sandbox.process.get())),
      supervises(sandbox.spec->tier == Tier::kLandlock),
      is_thin_parent(sandbox.spec->private_processes) {}

void EndProcesses(const std::vector<LaunchedProcess>& launched) {
  ProcessSet commands;
  ProcessSet first;
  ProcessSet last;  // Our own processes, which tidy up after the others and then exit.
  const auto find_descendants = [&] {
    for (const LaunchedProcess& each : launched) {
      if (!HasExited(each.process.get()))
        (each.supervises ? last : first).AddDescendantsOf(each.pid);
    }
  };
  for (const LaunchedProcess& each : launched) {
    commands.Add(each.pid, each.process.get());
    (each.is_thin_parent ? last : first).Add(each.pid, each.process.get());
  }
  find_descendants();  // Now, since a process that exits hands its children to another.
  commands.Signal(SIGTERM);
  commands.Signal(SIGCONT);
  commands.Await(kTimeToExit);

  find_descendants();
  first.Signal(SIGKILL);
  first.Await(kTimeToDie);
  last.Await(kTimeToDie);
  last.Signal(SIGKILL);
  last.Await(kTimeToDie);
}

}  // namespace agentjail
