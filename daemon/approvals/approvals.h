#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "daemon/approvals/request.h"
#include "daemon/approvals/session_grants.h"
#include "daemon/approvals/store.h"
#include "daemon/host/event_loop.h"

namespace agentjail {

class AuditSink;
class Host;
struct AuditEvent;
struct Spec;

namespace v1 {
class Approval;
class ApprovalAnswer;
class ApprovalList;
}  // namespace v1

enum class Outcome { kWaiting, kApproved, kRejected, kExpired, kWithdrawn };

// One request's place in the queue.
struct Ticket {
  std::string id;
  std::string session;
  std::string agent;
  std::string project;
  ApprovalRequest request;
  std::string key;  // The same for requests that ask for the same thing in the same project.
  std::chrono::system_clock::time_point asked;
  std::atomic<Outcome> outcome = Outcome::kWaiting;
  UniqueFd settled;  // Readable once there is an outcome. Absent if it never had to wait.

  // Why it was not approved, as a clause.
  std::string Refusal() const;
};

// The requests that wait for a person, and the answers that last. Safe to call from any thread.
class Approvals {
 public:
  Approvals(const std::string& state_directory, const Host& host, AuditSink& audit);
  ~Approvals();

  // The ticket is approved already if an earlier answer covers it. Connections to one host share
  // one. Throws UserError past a sandbox's limits.
  std::shared_ptr<const Ticket> Ask(const Spec& spec, ApprovalRequest request);

  // Nobody waits for it any more.
  void Withdraw(const Ticket& ticket);
  void EndSession(const std::string& session);

  // The daemon is ending: withdraws all that waits, and takes no more.
  void Close();

  v1::ApprovalList Waiting() const;
  v1::ApprovalList Remembered() const;

  // Throws UserError if no such request waits.
  v1::Approval Answer(const v1::ApprovalAnswer& answer);

 private:
  struct Session {
    std::set<std::string> granted;
    std::deque<std::chrono::steady_clock::time_point> recent;  // The last minute's requests.
  };
  using Queue = std::vector<std::shared_ptr<Ticket>>;

  Session& SessionOf(const std::string& id);
  bool IsCovered(Ticket& ticket);
  void RequireRoom(const Ticket& ticket);
  void Grant(const Ticket& ticket, const v1::ApprovalAnswer& answer);
  v1::Approval Forget(const std::string& id);
  void Settle(const Ticket& ticket, Outcome outcome);
  void Abandon(const Ticket& ticket, Outcome outcome);
  void Expire();

  const Host& host_;
  AuditSink& audit_;
  mutable std::mutex mutex_;
  ApprovalStore store_;
  SessionGrants session_grants_;
  bool closed_ = false;
  Queue waiting_;
  std::map<std::string, Session> sessions_;
  UniqueFd timer_;
  EventLoop loop_{"approvals"};
  EventLoop::Watch timer_watch_;
};

}  // namespace agentjail
