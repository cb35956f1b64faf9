#pragma once

#include <chrono>
#include <map>
#include <string>

#include "daemon/audit/audit_sink.h"
#include "policy/network/judge_host.h"

namespace agentjail::net {

inline constexpr char kUnreachableRule[] = "network/unreachable";
inline constexpr char kLimitRule[] = "network/limit";
inline constexpr char kPublishRule[] = "network/publish";

// One sandbox's `net` rows, kept to a rate that cannot flood the audit log.
class Journal {
 public:
  using Details = std::map<std::string, std::string>;

  Journal(AuditSink& audit, std::string session) : audit_(audit), session_(std::move(session)) {}

  void Judged(const std::string& subject, const HostVerdict& verdict, Details details = {});
  void Allowed(const char* rule, const std::string& subject, std::string reason);
  void Refused(const char* rule, const std::string& subject, std::string reason);

  // Records how many rows were left out, if any were.
  void Flush();

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  struct Budget {
    TimePoint renewed;
    int spent = 0;
  };

  void Write(AuditEvent event);

  AuditSink& audit_;
  std::string session_;
  std::map<std::string, TimePoint> recent_;
  // Apart, so that a flood of refusals cannot hide where the sandbox did connect.
  Budget allowed_;
  Budget refused_;
  long long left_out_ = 0;
};

}  // namespace agentjail::net
