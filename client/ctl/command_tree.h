#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace agentjail::ctl {

// CLI11, with the conventions of all our commands: each takes --json and --no-color, returns its
// exit status, and answers bad usage with one line and status 2.
class CommandTree {
 public:
  using Action = std::function<int()>;

  // --json sets `json`.
  explicit CommandTree(bool& json);

  CLI::App& root() { return root_; }
  CLI::App& Command(CLI::App& parent, const char* name, const char* help, Action action);

  // A command that does nothing without a subcommand.
  CLI::App& Group(const char* name, const char* help);

  // `command` ends in a shell command, whose words go to `words` as they are, flags included.
  void EndWithShellCommand(CLI::App& command, std::vector<std::string>& words);

  int Run(std::vector<std::string> arguments);

  // Reports bad usage of the command that was chosen, and returns the status.
  int Usage(const std::string& problem) const;

 private:
  void AddCommonFlags(CLI::App& command);
  void TakeShellCommand(std::vector<std::string>& arguments);
  const CLI::App* Chosen() const;

  bool& json_;
  CLI::App root_{"See and control what agentjail allows.", "agentjailctl"};
  std::map<const CLI::App*, Action> actions_;
  std::set<const CLI::App*> groups_ = {&root_};
  std::map<const CLI::App*, std::vector<std::string>*> shell_commands_;
};

}  // namespace agentjail::ctl
