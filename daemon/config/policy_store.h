#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "policy/config/policy.h"

namespace agentjail {

class AuditSink;
struct PolicySources;

namespace v1 {
class Context;
}

// Where the administrator's files are. Only unit tests use another place.
struct ManagedLocation {
  std::string directory = "/etc/agentjail";
  uid_t owner = 0;
};

// Reads and combines the policy layers. Safe to call from any thread.
class PolicyStore {
 public:
  PolicyStore(std::string home, AuditSink& audit, ManagedLocation managed = {});
  ~PolicyStore();

  // The same pointer for as long as no input changes. `project` may be empty. Throws UserError,
  // which is also audited, if a layer is broken.
  std::shared_ptr<const Policy> Load(const v1::Context& context, const std::string& project);

  // Calls `on_change`, on a thread of the store's, after an input of a loaded policy has changed.
  // Once this returns, the previous function is no longer in use; pass null to stop.
  void Watch(std::function<void()> on_change);

  // What is wrong with the user's or the managed policy, or with one that a sandbox is using.
  std::vector<std::string> Errors();

  // Which policy servers did not answer when last asked.
  std::vector<std::string> FetchFailures();

  // The layers behind Load, read afresh.
  PolicySources Sources(const v1::Context& context, const std::string& project);

 private:
  class Cache;
  std::unique_ptr<Cache> cache_;
};

}  // namespace agentjail
