#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/approvals/approvals.h"

namespace agentjail {

namespace v1 {
class EvaluateRequest;
}

// Puts the hook's asks to a person, for agents that cannot. A hook must answer in seconds, so a
// request outlives its call, and the answer waits for the agent to make the same call again.
class ToolAsks {
 public:
  struct Progress {
    std::shared_ptr<const Ticket> ticket;
    Outcome outcome = Outcome::kWaiting;
    bool is_new = false;
  };

  ToolAsks(Approvals& approvals, const Host& host) : approvals_(approvals), host_(host) {}

  // Waits a few seconds at most. Throws UserError past the queue's limits.
  Progress Ask(const Spec& spec, const v1::EvaluateRequest& request, const std::string& reason);

 private:
  // The pinned hook and an installed one may both see a call. One answer serves each once.
  struct Held {
    std::shared_ptr<const Ticket> ticket;
    std::string call;
    bool told_pinned = false;
    bool told_installed = false;

    bool& Told(bool pinned) { return pinned ? told_pinned : told_installed; }
  };

  std::shared_ptr<Held> Find(const std::string& call, bool pinned);

  Approvals& approvals_;
  const Host& host_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Held>> held_;
};

}  // namespace agentjail
