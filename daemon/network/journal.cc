#include "daemon/network/journal.h"

#include <utility>

namespace agentjail::net {
namespace {

constexpr auto kAuditPeriod = std::chrono::seconds(10);
constexpr int kRowsPerPeriod = 1000;

}  // namespace

void Journal::Judged(const std::string& subject, const HostVerdict& verdict, Details details) {
  details["source"] = verdict.source;
  if (!verdict.remedy.empty()) details["remedy"] = verdict.remedy;
  if (verdict.monitored) details["monitor"] = "deny";
  Write({.verdict = verdict.allowed ? "allow" : "deny",
         .rule = verdict.rule,
         .subject = subject,
         .reason = (verdict.monitored ? "monitor mode; would deny: " : "") + verdict.reason,
         .details = std::move(details)});
}

void Journal::Allowed(const char* rule, const std::string& subject, std::string reason) {
  Write({.verdict = "allow", .rule = rule, .subject = subject, .reason = std::move(reason)});
}

void Journal::Refused(const char* rule, const std::string& subject, std::string reason) {
  Write({.verdict = "deny", .rule = rule, .subject = subject, .reason = std::move(reason)});
}

void Journal::Flush() {
  const long long count = std::exchange(left_out_, 0);
  if (count == 0) return;
  audit_.RecordSoon({.session = session_,
                     .kind = "net",
                     .verdict = "deny",
                     .rule = kLimitRule,
                     .subject = "audit rows",
                     .reason = std::to_string(count) + " rows were left out, past the limit of " +
                               std::to_string(kRowsPerPeriod) + " in 10 seconds",
                     .figures = {{"left_out", count}}});
}

void Journal::Write(AuditEvent event) {
  const TimePoint now = std::chrono::steady_clock::now();
  std::string key = event.verdict + '\n' + event.rule + '\n' + event.subject + '\n' + event.reason;
  const auto seen = recent_.find(key);
  if (seen != recent_.end() && now - seen->second < kAuditPeriod) return;

  Budget& budget = event.verdict == "allow" ? allowed_ : refused_;
  if (now - budget.renewed >= kAuditPeriod) {
    budget = {now};
    std::erase_if(recent_, [&](const auto& row) { return now - row.second >= kAuditPeriod; });
    Flush();
  }
  if (budget.spent == kRowsPerPeriod) {
    ++left_out_;
    return;
  }
  ++budget.spent;
  recent_[std::move(key)] = now;
  event.session = session_;
  event.kind = "net";
  audit_.RecordSoon(std::move(event));
}

}  // namespace agentjail::net
