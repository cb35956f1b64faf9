#include "daemon/approvals/notifier.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "daemon/approvals/display.h"
#include "daemon/http/outside.h"

namespace agentjail {
namespace {

constexpr size_t kLongestNotifiedText = 300;

// notify-send reads backslash escapes, and the desktop reads markup.
std::string NotifiedText(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text.substr(0, kLongestNotifiedText))) {
    if (c == '&' || c == '<' || c == '>') {
      escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped.append(c == '\\' ? 2 : 1, c);
    }
  }
  if (text.size() > kLongestNotifiedText) escaped += " [CUT SHORT: see agentjailctl approvals]";
  return escaped;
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
    StartOutside(spec, host, {"notify-send", "--app-name=agentjail", "--", title, body});
  } catch (const std::exception& error) {
    spdlog::info("no notification of request {}: {}", id, Printable(error.what()));
  }
}

}  // namespace agentjail
