#include "daemon/approvals/tool_asks.h"

#include <poll.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/outside_channel.h"
#include "base/path.h"
#include "daemon/approvals/dependencies.h"
#include "daemon/approvals/display.h"
#include "policy/files/session_view.h"
#include "proto/tool.pb.h"

namespace agentjail {
namespace {

// Well within the time that the hook gives the daemon.
constexpr int kHoldMilliseconds = 3000;

ApprovalRequest RequestFor(const v1::ToolCall& call, const std::string& reason) {
  std::vector<std::string> words = {call.tool()};
  for (const std::string& part : {call.command(), call.skill(), call.mcp_arguments()}) {
    if (!part.empty()) words.push_back(part);
  }
  for (const std::string& path : call.paths()) words.push_back(JoinPath(call.directory(), path));
  words.insert(words.end(), call.urls().begin(), call.urls().end());
  ApprovalRequest request{.kind = kToolKind,
                          .subject = DisplayCommand(words),
                          .directory = call.directory(),
                          .reason = reason};
  if (request.subject.size() + request.directory.size() > kMaxBypassBytes) {
    throw UserError("a call of more than 64 KiB cannot be put to the user; make it shorter");
  }
  return request;
}

}  // namespace

std::shared_ptr<ToolAsks::Held> ToolAsks::Find(const std::string& call, bool pinned) {
  const auto now = std::chrono::system_clock::now();
  std::erase_if(held_, [&](const std::shared_ptr<Held>& held) {
    const Outcome outcome = held->ticket->outcome;
    return outcome == Outcome::kExpired || outcome == Outcome::kWithdrawn ||
           now - held->ticket->asked > 2 * kDefaultPatience;
  });
  for (const std::shared_ptr<Held>& held : held_) {
    if (held->call == call && !held->Told(pinned)) return held;
  }
  return nullptr;
}

ToolAsks::Progress ToolAsks::Ask(const Spec& spec, const v1::EvaluateRequest& request,
                                 const std::string& reason) {
  const v1::ToolCall& call = request.call();
  ApprovalRequest question = RequestFor(call, reason);
  if (!call.command().empty() && call.directory().starts_with('/')) {
    question.dependencies =
        FindDependencies(spec, SessionHost(host_, spec), call.directory(), {call.command()});
  }
  std::string identity;
  for (const std::string& field : {spec.id, question.subject, question.directory}) {
    AppendField(identity, field);
  }

  std::unique_lock lock(mutex_);
  std::shared_ptr<Held> held = Find(identity, request.pinned());
  const bool is_new = !held;
  if (is_new) {
    held = std::make_shared<Held>(Held{approvals_.Ask(spec, std::move(question)), identity});
    if (!held->ticket->settled) return {held->ticket, Outcome::kApproved, true};
    held_.push_back(held);
  }
  lock.unlock();
  pollfd settled{.fd = held->ticket->settled.get(), .events = POLLIN};
  poll(&settled, 1, kHoldMilliseconds);
  lock.lock();

  Outcome outcome = held->ticket->outcome;
  if (outcome != Outcome::kWaiting && std::exchange(held->Told(request.pinned()), true)) {
    outcome = Outcome::kWaiting;  // Another call took the answer; the next round asks anew.
  }
  return {held->ticket, outcome, is_new};
}

}  // namespace agentjail
