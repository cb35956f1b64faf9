#include "client/ctl/service/managers.h"

#include <unistd.h>

#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/install_parts.h"
#include "client/ctl/service/definitions.h"

namespace agentjail::install {
namespace {

constexpr char kLaunchdLabel[] = "local.agentjail.daemon";

std::string DaemonPath(const std::map<char, std::string_view>& escapes) {
  const std::string path = JoinPath(ProgramDirectory(), "agentjail-daemon");
  if (Printable(path) != path) {
    throw UserError("a service cannot name " + path + "; install agentjail under a plainer path");
  }
  std::string escaped;
  for (const char c : path)
    escaped += escapes.contains(c) ? escapes.at(c) : std::string_view(&c, 1);
  return escaped;
}

std::string WithProgram(std::string text, std::string_view usual, const std::string& program) {
  return text.replace(text.find(usual), usual.size(), program);
}

ServiceManager DescribeSystemd() {
  const std::string directory =
      JoinPath(DirectoryFrom("XDG_CONFIG_HOME", ".config"), "systemd/user");
  const std::string program = '"' + DaemonPath({{'%', "%%"}}) + '"';
  const auto systemctl = [](std::vector<std::string> words) {
    words.insert(words.begin(), {"systemctl", "--user"});
    return words;
  };
  return {.name = "systemd",
          .files = {{JoinPath(directory, "agentjail.socket"), kSocketUnit},
                    {JoinPath(directory, "agentjail.service"),
                     WithProgram(kServiceUnit, "/usr/bin/agentjail-daemon", program)}},
          .check = {systemctl({"show", "--property=Version"})},
          .enable = {systemctl({"daemon-reload"}), systemctl({"enable", "agentjail.socket"})},
          .start = {systemctl({"restart", "agentjail.socket"})},
          .disable = {systemctl({"disable", "agentjail.socket"})},
          .stop = {systemctl({"stop", "agentjail.socket", "agentjail.service"})},
          .forget = {systemctl({"daemon-reload"})}};
}

ServiceManager DescribeLaunchd() {
  const std::string file =
      JoinPath(HomeDirectory(), "Library/LaunchAgents/" + std::string(kLaunchdLabel) + ".plist");
  const std::string program = DaemonPath({{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}});
  const std::string domain = "gui/" + std::to_string(getuid());
  return {.name = "launchd",
          .files = {{file, WithProgram(kLaunchAgent, "/usr/local/bin/agentjail-daemon", program)}},
          .check = {{"launchctl", "print", domain}},
          .start = {{"launchctl", "bootstrap", domain, file}},
          .stop = {{"launchctl", "bootout", domain + "/" + kLaunchdLabel}}};
}

}  // namespace

ServiceManager DescribeManager(std::string_view name) {
  const bool launchd = name == "auto" ? ThisSystem() == System::kMacos : name == "launchd";
  if (launchd) return DescribeLaunchd();
  if (ProgramDirectory().find_first_of("\"'\\") != std::string::npos) {
    throw UserError(
        "systemd refuses a program with a quote or a backslash in its path; install "
        "agentjail under a plainer one than " +
        ProgramDirectory());
  }
  return DescribeSystemd();
}

}  // namespace agentjail::install
