// The registry's part in ending sandboxes that would otherwise run unwatched.

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/host/processes.h"
#include "daemon/sandbox/end_processes.h"
#include "daemon/sandbox/registry.h"

namespace agentjail {
namespace {

constexpr size_t kMaxNamedSandboxes = 10;

// Without its arguments, which may hold a secret.
std::string NameForPerson(const Sandbox& sandbox) {
  const Spec& spec = *sandbox.spec;
  const std::string command = !spec.agent.empty()
                                  ? spec.agent
                                  : std::string(BaseName(sandbox.request.argv(0)).substr(0, 40));
  const std::string place = spec.session.empty()
                                ? AbbreviateHome(spec.project, spec.home).substr(0, 200)
                                : "session " + spec.session;
  return Printable(sandbox.id + " (" + command + " in " + place + ", pid " +
                   std::to_string(sandbox.pid) + ")");
}

}  // namespace

void Registry::EndExited() {
  for (const Sandbox* sandbox : Listed()) {
    if (HasExited(sandbox->process.get())) End(std::string(sandbox->id));
  }
}

void Registry::RequireIdle() {
  parts_.loop.Await([this] {
    EndExited();
    std::vector<std::string> names;
    const std::lock_guard lock(mutex_);
    for (const auto& [id, sandbox] : live_) {
      if (sandbox->failure.empty()) names.push_back(NameForPerson(*sandbox));
    }
    const size_t count = names.size();
    stopping_ |= count == 0;
    if (count == 0) return;
    if (count > kMaxNamedSandboxes) {
      names.resize(kMaxNamedSandboxes);
      names.emplace_back("and more that `agentjailctl status` lists");
    }
    throw UserError(
        "the daemon is not stopped, since it guards " +
        (count == 1 ? "a running sandbox" : std::to_string(count) + " running sandboxes") + ": " +
        Join(names, ", ") +
        "; `agentjailctl daemon stop --force` ends what runs, and `agentjailctl daemon restart` "
        "keeps it running");
  });
}

// The loop goes on meanwhile, so an agent has its hook and its network while it exits.
void Registry::EndAll() {
  std::vector<LaunchedProcess> launched;
  parts_.loop.Await([&] {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    EndExited();
    for (Sandbox* sandbox : Listed()) {
      if (!sandbox->failure.empty())
        continue;  // Its process is on its way out, or another's by now.
      sandbox->remarks.emplace_back("the sandbox was ended, since the daemon was stopped");
      launched.emplace_back(*sandbox);
    }
  });
  EndProcesses(launched);
  parts_.loop.Await([this] {
    for (const Sandbox* sandbox : Listed()) End(std::string(sandbox->id));
  });
}

void Registry::EndUnguarded(Sandbox& sandbox, const std::string& problem) {
  if (HasExited(sandbox.process.get())) return;
  sandbox.remarks.push_back("the sandbox was ended, since " + problem);
  std::vector<LaunchedProcess> launched;
  launched.emplace_back(sandbox);
  endings_.emplace_back([launched = std::move(launched)] { EndProcesses(launched); });
}

}  // namespace agentjail
