#pragma once

#include <memory>
#include <string>

#include "daemon/sandbox/companion.h"

namespace agentjail {

class Approvals;
class Interceptor;

// Serves the network of every sandbox, on one thread of its own. It must outlive the companions.
class Network {
 public:
  explicit Network(Approvals& approvals);
  ~Network();

  // Adds the listeners, routes, files and variables of a private network to the spec.
  // `interceptor` may be null. With `describe_only` the result is null.
  std::unique_ptr<Companion> Prepare(Preparation& preparation,
                                     std::shared_ptr<Interceptor> interceptor);

 private:
  struct State;
  std::unique_ptr<State> state_;
  Approvals& approvals_;
};

}  // namespace agentjail
