#include "daemon/approvals/approvals.h"

#include <algorithm>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/approvals/notifier.h"
#include "daemon/audit/audit_sink.h"
#include "policy/spec.h"
#include "proto/approval.pb.h"

namespace agentjail {
namespace {

constexpr std::ptrdiff_t kMaxWaiting = 16;
constexpr size_t kRequestsAMinute = 60;
constexpr size_t kNotificationsAMinute = 6;

std::string KeyOf(const std::string& project, const ApprovalRequest& request) {
  std::string text;
  for (const std::string& field :
       {project, request.kind, request.subject, request.directory, request.program}) {
    AppendField(text, field);
  }
  return ToHex(Sha256Digest(text));
}

// An answer for the session covers every bypass, but only the one host, call or server.
std::string SessionKeyOf(const Ticket& ticket) {
  return ticket.request.kind == kBypassKind ? kBypassKind : ticket.key;
}

std::chrono::system_clock::time_point ExpiryOf(const Ticket& ticket) {
  return ticket.asked + ticket.request.patience;
}

AuditEvent ApprovalRow(const Ticket& ticket, const char* verdict, const std::string& rule,
                       std::string reason) {
  AuditEvent row{.session = ticket.session,
                 .kind = "approval",
                 .verdict = verdict,
                 .rule = "approval/" + rule,
                 .subject = ticket.request.subject,
                 .reason = std::move(reason),
                 .details = {{"request", ticket.id},
                             {"request_kind", ticket.request.kind},
                             {"directory", ticket.request.directory},
                             {"program", ticket.request.program}}};
  std::erase_if(row.details, [](const auto& detail) { return detail.second.empty(); });
  return row;
}

v1::Approval DescribeTicket(const Ticket& ticket) {
  const ApprovalRequest& request = ticket.request;
  v1::Approval approval;
  approval.set_id(ticket.id);
  approval.set_kind(request.kind);
  approval.set_session(ticket.session);
  approval.set_agent(ticket.agent);
  approval.set_project(ticket.project);
  approval.set_subject(request.subject);
  for (const std::string& word : request.argv) approval.add_argv(word);
  approval.set_directory(request.directory);
  approval.set_program(request.program);
  approval.set_reason(request.reason);
  for (const auto& [path, digest] : request.dependencies.digests) approval.add_files(path);
  for (const std::string& warning : request.warnings) approval.add_warnings(warning);
  approval.set_time(InMicroseconds(ticket.asked));
  approval.set_expires(InMicroseconds(ExpiryOf(ticket)));
  return approval;
}

v1::Approval DescribeRemembered(const RememberedApproval& remembered) {
  v1::Approval approval;
  approval.set_id(remembered.id);
  approval.set_kind(remembered.kind);
  approval.set_project(remembered.project);
  approval.set_subject(remembered.subject);
  approval.set_directory(remembered.directory);
  for (const auto& [path, digest] : remembered.files) approval.add_files(path);
  approval.set_time(remembered.time);
  return approval;
}

}  // namespace

std::string Ticket::Refusal() const {
  if (outcome == Outcome::kRejected) return "the user rejected request " + id;
  if (outcome != Outcome::kExpired) return "request " + id + " was withdrawn";
  return "request " + id + " expired, unanswered after " +
         std::to_string(request.patience.count()) + " s";
}

Approvals::Approvals(const std::string& state_directory, const Host& host, AuditSink& audit)
    : host_(host),
      audit_(audit),
      store_(JoinPath(state_directory, "approvals.json")),
      session_grants_(JoinPath(state_directory, "run")),
      timer_(MakeAlarm()),
      timer_watch_(loop_.WhenReadable(Duplicate(timer_.get()), [this](int) {
        const std::lock_guard lock(mutex_);
        Expire();
      })) {}

Approvals::~Approvals() { loop_.Stop(); }

std::shared_ptr<const Ticket> Approvals::Ask(const Spec& spec, ApprovalRequest request) {
  auto ticket = std::make_shared<Ticket>();
  ticket->id = ToHex(RandomBytes(4));
  ticket->session = spec.id;
  ticket->agent = spec.agent;
  ticket->project = spec.project;
  ticket->key = KeyOf(spec.project, request);
  ticket->request = std::move(request);
  ticket->asked = std::chrono::system_clock::now();

  std::unique_lock lock(mutex_);
  if (IsCovered(*ticket)) {
    ticket->outcome = Outcome::kApproved;
    return ticket;
  }
  for (const auto& other : waiting_) {
    const bool same = other->session == spec.id && other->key == ticket->key;
    if (same && ticket->request.kind == kHostKind) return other;
  }
  if (closed_) throw UserError("the daemon is stopping or restarting; ask again");
  RequireRoom(*ticket);
  ticket->settled = MakeBell();
  audit_.RecordSoon(ApprovalRow(*ticket, "ask", "requested", ticket->request.reason));
  waiting_.push_back(ticket);
  Expire();
  const bool notify = SessionOf(spec.id).recent.size() <= kNotificationsAMinute;
  lock.unlock();
  if (notify) NotifyDesktop(spec, host_, ticket->id, ticket->request);
  return ticket;
}

Approvals::Session& Approvals::SessionOf(const std::string& id) {
  const auto [place, is_new] = sessions_.try_emplace(id);
  if (is_new) place->second.granted = session_grants_.Read(id);
  return place->second;
}

// Otherwise notes, for the person, why an approval that they stored no longer holds.
bool Approvals::IsCovered(Ticket& ticket) {
  ApprovalRequest& request = ticket.request;
  const auto covered = [&](const char* rule, std::string reason) {
    // A connection has its own row, and its thread must not wait for the disk.
    if (request.kind == kHostKind) return true;
    AuditEvent row = ApprovalRow(ticket, "allow", rule, std::move(reason));
    row.details["stated_reason"] = request.reason;
    audit_.Record(std::move(row));
    return true;
  };
  if (SessionOf(ticket.session).granted.contains(SessionKeyOf(ticket))) {
    return covered("by-session", "covered by an approval for this sandbox");
  }
  try {
    const auto remembered = store_.Find(ticket.key);
    if (!remembered) return false;
    const std::string changed = FirstChange(*remembered, request.dependencies);
    if (changed.empty()) return covered("by-always", "covered by approval " + remembered->id);
    request.warnings.push_back(changed + " changed since this was approved for always");
  } catch (const UserError& error) {
    request.warnings.emplace_back(error.what());
  }
  return false;
}

void Approvals::RequireRoom(const Ticket& ticket) {
  if (std::ranges::count(waiting_, ticket.session, &Ticket::session) >= kMaxWaiting) {
    throw UserError("a sandbox may have " + std::to_string(kMaxWaiting) +
                    " requests waiting; ask again once the user has answered some");
  }
  auto& recent = SessionOf(ticket.session).recent;
  const auto now = std::chrono::steady_clock::now();
  while (!recent.empty() && now - recent.front() > std::chrono::minutes(1)) recent.pop_front();
  if (recent.size() >= kRequestsAMinute) {
    throw UserError("a sandbox may make " + std::to_string(kRequestsAMinute) +
                    " requests a minute; ask again later");
  }
  recent.push_back(now);
}

void Approvals::Settle(const Ticket& ticket, Outcome outcome) {
  const auto place = std::ranges::find(waiting_, &ticket, &std::shared_ptr<Ticket>::get);
  (*place)->outcome = outcome;
  RingBell(ticket.settled.get());
  waiting_.erase(place);
}

void Approvals::Abandon(const Ticket& ticket, Outcome outcome) {
  audit_.RecordSoon(outcome == Outcome::kExpired
                        ? ApprovalRow(ticket, "deny", "expired", "nobody answered")
                        : ApprovalRow(ticket, "deny", "withdrawn", "the caller went away"));
  Settle(ticket, outcome);
}

// Also sets the timer for the next to expire.
void Approvals::Expire() {
  const auto now = std::chrono::system_clock::now();
  time_t next = 0;
  for (const auto& ticket : Queue(waiting_)) {
    const time_t due = std::chrono::system_clock::to_time_t(ExpiryOf(*ticket)) + 1;
    if (ExpiryOf(*ticket) <= now) {
      Abandon(*ticket, Outcome::kExpired);
    } else if (next == 0 || due < next) {
      next = due;
    }
  }
  SetAlarm(timer_.get(), next);
}

void Approvals::Withdraw(const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  if (ticket.outcome == Outcome::kWaiting) Abandon(ticket, Outcome::kWithdrawn);
}

void Approvals::EndSession(const std::string& session) {
  const std::lock_guard lock(mutex_);
  for (const auto& ticket : Queue(waiting_)) {
    if (ticket->session == session) Abandon(*ticket, Outcome::kWithdrawn);
  }
  sessions_.erase(session);
  session_grants_.Remove(session);
}

void Approvals::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& ticket : Queue(waiting_)) {
    audit_.RecordSoon(ApprovalRow(*ticket, "deny", "withdrawn", "the daemon stopped or restarted"));
    Settle(*ticket, Outcome::kWithdrawn);
  }
}

v1::ApprovalList Approvals::Waiting() const {
  const std::lock_guard lock(mutex_);
  v1::ApprovalList list;
  for (const auto& ticket : waiting_) *list.add_approvals() = DescribeTicket(*ticket);
  return list;
}

v1::ApprovalList Approvals::Remembered() const {
  const std::lock_guard lock(mutex_);
  v1::ApprovalList list;
  for (const RememberedApproval& each : store_.Read()) {
    *list.add_approvals() = DescribeRemembered(each);
  }
  return list;
}

v1::Approval Approvals::Answer(const v1::ApprovalAnswer& answer) {
  const std::lock_guard lock(mutex_);
  const std::string id = ToLower(Trim(answer.id()));
  if (answer.answer() == v1::ApprovalAnswer::FORGET) return Forget(id);
  Expire();
  const auto found = std::ranges::find(waiting_, id, &Ticket::id);
  if (found == waiting_.end()) {
    throw UserError("no request " + Printable(id.substr(0, 100)) +
                    " is waiting; it may have expired. See: agentjailctl approvals");
  }
  const std::shared_ptr<Ticket> ticket = *found;
  if (answer.answer() == v1::ApprovalAnswer::REJECT) {
    audit_.Record(ApprovalRow(*ticket, "deny", "rejected", "rejected by the user"));
    Settle(*ticket, Outcome::kRejected);
  } else {
    Grant(*ticket, answer);
    Settle(*ticket, Outcome::kApproved);
  }
  return DescribeTicket(*ticket);
}

// The row comes first: an approval that cannot be recorded is not given.
void Approvals::Grant(const Ticket& ticket, const v1::ApprovalAnswer& answer) {
  const ApprovalRequest& request = ticket.request;
  if (answer.answer() == v1::ApprovalAnswer::ONCE) {
    audit_.Record(ApprovalRow(ticket, "allow", "once", "approved once"));
  } else if (answer.answer() == v1::ApprovalAnswer::SESSION) {
    audit_.Record(ApprovalRow(ticket, "allow", "session", "approved for this sandbox"));
    std::set<std::string> granted = SessionOf(ticket.session).granted;
    granted.insert(SessionKeyOf(ticket));
    session_grants_.Write(ticket.session, granted);
    SessionOf(ticket.session).granted = std::move(granted);
  } else if (answer.answer() != v1::ApprovalAnswer::ALWAYS) {
    throw UserError("the daemon is older than this command; run: agentjailctl daemon restart");
  } else if (!request.dependencies.complete) {
    throw UserError("this depends on too many files to remember; approve it without --always");
  } else {
    std::vector<RememberedApproval> all = store_.Read();
    std::erase_if(all, [&](const RememberedApproval& each) { return each.key == ticket.key; });
    all.push_back(Remember(ticket));
    audit_.Record(ApprovalRow(ticket, "allow", "always", "approved for always"));
    store_.Write(all);
  }
}

v1::Approval Approvals::Forget(const std::string& id) {
  std::vector<RememberedApproval> all = store_.Read();
  const auto found = std::ranges::find(all, id, &RememberedApproval::id);
  if (found == all.end()) {
    throw UserError("no approval " + Printable(id.substr(0, 100)) +
                    " is remembered. See: agentjailctl approvals --remembered");
  }
  v1::Approval forgotten = DescribeRemembered(*found);
  all.erase(found);
  store_.Write(all);
  audit_.Record({.kind = "approval",
                 .verdict = "deny",
                 .rule = "approval/forgotten",
                 .subject = forgotten.subject(),
                 .reason = "no longer approved for always",
                 .details = {{"request", id}}});
  return forgotten;
}

}  // namespace agentjail
