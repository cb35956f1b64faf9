#include "daemon/host/desktop.h"

namespace agentjail {

std::string UrlOpener() { return "/usr/bin/open"; }

// The texts are arguments of the script, never a part of it.
std::vector<std::string> NotificationCommand(const std::string& title, const std::string& body) {
  return {"/usr/bin/osascript",
          "-e",
          "on run texts",
          "-e",
          "display notification (item 2 of texts) with title (item 1 of texts)",
          "-e",
          "end run",
          "--",
          title,
          body};
}

}  // namespace agentjail
