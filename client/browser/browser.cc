#include "client/browser/browser.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/browser.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/state.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr char kBrowserProgram[] = "agentjail-browser";

// Returns the daemon's objection, or "".
std::string AskToOpen(const std::string& url) {
  if (!InsideSandbox()) return "this works only inside a sandbox";
  if (url.size() > kLongestBrowserUrl || url.find('\n') != url.npos) return "that is not a URL";
  const UniqueFd daemon = OpenSocket(AF_INET, SOCK_STREAM);
  Check(daemon.get(), "socket");
  const timeval patience{.tv_sec = 30};
  setsockopt(daemon.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(kBrowserPort), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Check(connect(daemon.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "connect to the daemon");
  WriteAll(daemon.get(), url + "\n", "the daemon");
  const std::string answer = ReadAll(daemon.get(), 4 * kLongestBrowserUrl, "the daemon's answer");
  return answer.ends_with('\n') ? std::string(Trim(answer)) : "the daemon did not answer";
}

}  // namespace

int RunBrowser(std::span<const std::string> arguments) {
  if (arguments.size() != 1 || arguments[0].starts_with('-')) {
    PrintDiagnostic(kBrowserProgram, "usage: agentjail-browser URL");
    return 2;
  }
  std::string problem;
  try {
    problem = AskToOpen(arguments[0]);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  if (problem.empty()) return 0;
  PrintDiagnostic(kBrowserProgram, "not opened: " + problem);
  return 1;
}

}  // namespace agentjail
