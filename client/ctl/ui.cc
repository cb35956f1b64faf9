#include "client/ctl/ui.h"

#include <fcntl.h>
#include <spawn.h>

#include <cstdlib>

#include "base/browser_command.h"
#include "base/environment.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/command_tree.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/rpc/connect.h"
#include "proto/ui.pb.h"

namespace agentjail::ctl {
namespace {

constexpr auto kUiPatience = std::chrono::seconds(60);

struct UiArguments {
  uint16_t port = 0;
  bool no_open = false;
  bool stop = false;
};

bool IsVariableSet(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0';
}

// Empty where there is no desktop, as over ssh.
std::string_view BrowserChoices() {
  if (IsVariableSet("BROWSER")) return std::getenv("BROWSER");
#ifdef __APPLE__
  return IsVariableSet("SSH_CONNECTION") ? "" : "open";
#else
  return IsVariableSet("DISPLAY") || IsVariableSet("WAYLAND_DISPLAY") ? "xdg-open" : "";
#endif
}

bool StartDetached(const std::vector<std::string>& argv) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {0, 1, 2}) {
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv[0].c_str(), &actions, &attributes, ToPointers(argv).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0;
}

// The browser gets a private file and never the link, since anyone can read its arguments.
bool OpenInBrowser(const std::string& file) {
  for (const std::string_view choice : Split(BrowserChoices(), ':')) {
    if (choice.starts_with('/') && StartDetached({std::string(choice), file})) return true;
    const std::vector<std::string> argv = BrowserCommand(choice, file);
    if (!argv.empty() && StartDetached(argv)) return true;
  }
  return false;
}

int OpenUi(const Options& options, const UiArguments& given) {
  v1::OpenUiRequest request;
  request.set_port(given.port);
  v1::UiLink link;
  CallDaemon(ConnectToControl(), "/agentjail.v1.Ui/Open", request, link, kUiPatience);
  if (options.json) {
    PrintJson({{"url", link.url()}, {"valid_seconds", link.valid_seconds()}});
    return 0;
  }
  const bool opened = !given.no_open && OpenInBrowser(link.file());
  const std::string terms =
      "It works once, within " + Plural(link.valid_seconds() / 60, "minute", "minutes") + ":";
  PrintLine(opened ? "Opening your browser. If no page appears, paste this link. " + terms
                   : "Paste this link into a browser. " + terms);
  PrintLine(link.url());
  return 0;
}

int CloseUi(const Options& options) {
  v1::CloseUiReply reply;
  if (DaemonConnection connection = ConnectToRunningControl(); connection.socket) {
    CallDaemon(connection, "/agentjail.v1.Ui/Close", v1::CloseUiRequest(), reply, kUiPatience);
  }
  if (options.json) {
    PrintJson({{"stopped", reply.was_open()}});
  } else {
    PrintLine(reply.was_open() ? "The page is no longer served."
                               : "The page was not being served.");
  }
  return 0;
}

}  // namespace

void AddUiCommand(CommandTree& tree, const Options& options) {
  const auto given = std::make_shared<UiArguments>();
  CLI::App& ui = tree.Command(
      tree.root(), "ui", "Open a page with sandboxes, timelines, charts and approvals",
      [&options, given] { return given->stop ? CloseUi(options) : OpenUi(options, *given); });
  ui.add_flag("--no-open", given->no_open, "Only print the link");
  ui.add_flag("--stop", given->stop, "Stop serving it, and end every open page's access")
      ->excludes(ui.add_option("--port", given->port, "On 127.0.0.1; by default any free one")
                     ->check(CLI::Range(1, 65535)));
}

}  // namespace agentjail::ctl
