#include "daemon/approvals/notifier.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "daemon/approvals/display.h"
#include "daemon/host/desktop.h"
#include "daemon/host/user_programs.h"

namespace agentjail {
namespace {

constexpr size_t kLongestNotifiedText = 300;

std::string NotifiedText(std::string_view text) {
  std::string shown = Printable(text.substr(0, kLongestNotifiedText));
  if (text.size() > kLongestNotifiedText) shown += " [CUT SHORT: see agentjailctl approvals]";
  return shown;
}

std::string Wish(const ApprovalRequest& request) {
  if (request.kind == kHostKind) return "to reach a host";
  return request.kind == kToolKind ? "to use a tool" : "to run a command outside";
}

}  // namespace

void NotifyDesktop(const Spec& spec, const Host& host, const std::string& id,
                   const ApprovalRequest& request) {
  const std::string title =
      "agentjail: " + (spec.agent.empty() ? "a sandbox" : spec.agent) + " asks " + Wish(request);
  const std::string& place = request.directory.empty() ? spec.project : request.directory;
  std::string body = NotifiedText(request.subject) + "\nin " + NotifiedText(DisplayWord(place));
  for (const std::string& warning : request.warnings) body += "\nWarning: " + NotifiedText(warning);
  body += "\nReason: " + NotifiedText(request.reason) + "\nagentjailctl approve " + id;
  try {
    StartOutside(spec, host, NotificationCommand(title, body));
  } catch (const std::exception& error) {
    spdlog::info("no notification of request {}: {}", id, Printable(error.what()));
  }
}

}  // namespace agentjail
