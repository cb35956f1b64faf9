#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "policy/spec.h"

namespace agentjail {

namespace v1 {
class Context;
class LaunchReply;
class LaunchRequest;
class Platform;
}  // namespace v1

struct LiveSandbox {
  pid_t pid = 0;
  std::chrono::system_clock::time_point started;
  std::shared_ptr<const Spec> spec;
};

// The sandboxes that this daemon serves. Safe to call from any thread.
class Sandboxes {
 public:
  virtual ~Sandboxes() = default;

  // Resolves and records a launch, and serves the sandbox until the process `pid` exits.
  virtual v1::LaunchReply Launch(const v1::LaunchRequest& request, pid_t pid) = 0;

  // The same for permish inside the sandbox `enclosing`.
  virtual v1::LaunchReply Narrow(const std::string& enclosing, const v1::LaunchRequest& request,
                                 pid_t pid) = 0;

  // The spec that a launch from `context` would get; `agent` may be empty. Throws as Launch does.
  virtual std::shared_ptr<const Spec> PreviewOn(const v1::Platform& platform,
                                                const v1::Context& context,
                                                const std::string& agent) = 0;

  // The same for this system's best tier, where no path is moved: for what runs in no sandbox.
  virtual std::shared_ptr<const Spec> Preview(const v1::Context& context,
                                              const std::string& agent) = 0;

  // The same, but it may be a second old: for hooks, which must be quick.
  virtual std::shared_ptr<const Spec> RecentPreview(const v1::Context& context,
                                                    const std::string& agent) = 0;

  // Throws UserError if that sandbox has ended.
  virtual std::shared_ptr<const Spec> SpecOf(const std::string& id) const = 0;
  virtual std::vector<LiveSandbox> List() const = 0;

  // Gives each live sandbox its new policy, or keeps the last good one. File rules stay as they
  // were at launch.
  virtual void ReloadPolicies() = 0;

  // Throws UserError, naming them, if any sandbox runs. Otherwise none starts from now on.
  virtual void RequireIdle() = 0;

  // Ends each sandbox's processes, and waits until all is done that follows an exit. None starts
  // from now on.
  virtual void EndAll() = 0;
};

}  // namespace agentjail
