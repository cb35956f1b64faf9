#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/outside_channel.h"
#include "policy/spec.h"
#include "proto/approval.pb.h"

namespace agentjail {
class Approvals;
class AuditSink;
}  // namespace agentjail

namespace agentjail::outside {

// A command that is missing or cannot be executed, with the status that a shell gives it.
class CannotRun : public UserError {
 public:
  CannotRun(int status, const std::string& message) : UserError(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// One connection to a sandbox's outside socket, and what serving it takes.
struct Caller {
  enum class Wake { kReady, kCaller, kStopping };

  // Nothing if the caller left without a word.
  std::optional<v1::OutsideRequest> ReadRequest();

  // permish sees the enclosing sandbox's socket, but was promised less than that sandbox has.
  void RequireSandboxItself(int user_namespace) const;

  // Waits until `fd` is readable, the caller speaks or leaves, or the daemon stops.
  Wake WaitFor(int fd) const;

  // Records that the policy refuses `subject`, and throws UserError.
  [[noreturn]] void Refuse(const std::string& rule, const std::string& subject,
                           const std::string& reason) const;

  OutsideChannel channel;
  std::function<std::shared_ptr<const Spec>()> spec;  // With the policy as it is now.
  Approvals& approvals;
  const Host& host;
  AuditSink& audit;
  int stopping;
};

// Never throws: the caller may be gone.
void SendFailure(OutsideChannel& channel, int status, const std::string& message);

}  // namespace agentjail::outside
