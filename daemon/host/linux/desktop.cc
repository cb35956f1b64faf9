#include "daemon/host/desktop.h"

namespace agentjail {

std::string UrlOpener() { return "xdg-open"; }

// The body is markup, and notify-send also reads backslashes there as escapes.
std::vector<std::string> NotificationCommand(const std::string& title, const std::string& body) {
  std::string escaped;
  for (const char c : body) {
    if (c == '&' || c == '<' || c == '>') {
      escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;";
    } else {
      escaped.append(c == '\\' ? 2 : 1, c);
    }
  }
  return {"notify-send", "--app-name=agentjail", "--", title, escaped};
}

}  // namespace agentjail
