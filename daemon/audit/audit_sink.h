#pragma once

#include <map>
#include <string>

namespace agentjail {

// One audit row, before redaction.
struct AuditEvent {
  std::string session;  // The sandbox's ID.
  std::string kind;     // launch, exit, hook, net, provider, approval, policy or file.
  std::string verdict;  // allow, ask or deny.
  std::string rule;
  std::string subject;  // The command, path or host.
  std::string reason;
  std::map<std::string, std::string> details;
  std::map<std::string, long long> figures;  // Details that are numbers.
  std::string request_body;                  // Both are stored redacted and compressed.
  std::string response_body;
};

// Safe to call from any thread.
class AuditSink {
 public:
  virtual ~AuditSink() = default;

  // The row is committed when this returns. Throws if it cannot be.
  virtual void Record(AuditEvent event) = 0;

  // For event loops: never blocks or throws. A later query sees the row.
  virtual void RecordSoon(AuditEvent event) = 0;
};

}  // namespace agentjail
