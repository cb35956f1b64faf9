#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail::install {

// How one service manager is told about the daemon beside this program.
struct ServiceManager {
  struct File {
    std::string path;
    std::string text;
  };
  using Commands = std::vector<std::vector<std::string>>;

  std::string name;
  std::vector<File> files;
  Commands check;    // Fails where the manager does not run for this user.
  Commands enable;   // For later logins.
  Commands start;    // For this one.
  Commands disable;  // Before the files go.
  Commands stop;     // Likewise.
  Commands forget;   // After they have gone.
};

// `name` is systemd, launchd, or auto for this system's.
ServiceManager DescribeManager(std::string_view name);

}  // namespace agentjail::install
