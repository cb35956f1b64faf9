#include "base/files.h"
#include "client/launcher/launch.h"
#include "client/outside/daemon_link.h"
#include "client/outside/outside.h"

namespace agentjail {
namespace {

constexpr char kPlainText[] = "text/plain";

// xclip takes any prefix of an option.
bool Abbreviates(std::string_view word, std::string_view option) {
  return word.size() > 1 && option.starts_with(word);
}

// Each of these returns the type that is wanted, or "" for the list of types.
std::string WantedByXclip(std::span<const std::string> words) {
  std::string type = kPlainText;
  bool pastes = false;
  for (size_t i = 0; i < words.size(); ++i) {
    pastes |= Abbreviates(words[i], "-out");
    if (Abbreviates(words[i], "-target") && i + 1 < words.size()) type = words[++i];
  }
  if (!pastes) throw ExitError(1, "a sandbox cannot write the clipboard; it can only paste images");
  return type == "TARGETS" ? "" : type;
}

std::string WantedByWlPaste(std::span<const std::string> words) {
  std::string type = kPlainText;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "-l" || word == "--list-types") return "";
    if (word.starts_with("--type=")) type = word.substr(word.find('=') + 1);
    if ((word == "-t" || word == "--type") && i + 1 < words.size()) type = words[++i];
  }
  return type == "image" ? "image/png" : type;
}

}  // namespace

int RunClipboard(std::span<const std::string> arguments) {
  if (arguments.empty() || (arguments[0] != "xclip" && arguments[0] != "wl-paste")) {
    throw ExitError(2, "usage: agentjail clipboard xclip|wl-paste ARGUMENT...");
  }
  v1::OutsideRequest request;
  request.set_clipboard(arguments[0] == "xclip" ? WantedByXclip(arguments.subspan(1))
                                                : WantedByWlPaste(arguments.subspan(1)));
  WriteAll(STDOUT_FILENO, DaemonLink(request).Answer().content(), "standard output");
  return 0;
}

}  // namespace agentjail
