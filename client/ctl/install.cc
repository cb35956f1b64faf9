#include "client/ctl/install.h"

#include <fcntl.h>
#include <sys/file.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <thread>

#include "base/directories.h"
#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "client/ctl/control_client.h"
#include "client/ctl/install_parts.h"

namespace agentjail {
namespace install {
namespace {

struct Choice {
  std::vector<std::string> targets;
  std::vector<std::string> for_targets;
  bool all = false;
  bool shims = false;
  bool print = false;
  std::string service;  // The manager, if the service is meant.
};

// Every name is checked before anything is changed.
std::vector<std::string> NamedTargets(const Choice& choice) {
  std::vector<std::string> known(AgentNames().begin(), AgentNames().end());
  std::vector<std::string> targets = choice.all ? known : choice.targets;
  targets.insert(targets.end(), choice.for_targets.begin(), choice.for_targets.end());
  known.emplace_back("vscode");
  for (std::string& target : targets) {
    if (target == "claude-code") target = "claude";
    if (target == "cursor-ide") target = "cursor";
    if (std::ranges::count(known, target) == 0) {
      throw UserError("unknown agent '" + target + "'; use " + Join(known, ", "));
    }
  }
  return targets;
}

void Install(const Choice& choice) {
  std::vector<std::string> targets = NamedTargets(choice);
  if (choice.print) {
    const bool service = !choice.service.empty();
    if (choice.shims || (service ? !targets.empty() : Join(targets, ",") != "vscode")) {
      throw UserError("--print goes only with `install vscode` or `install --service`");
    }
    return service ? PrintService(choice.service) : PrintVsCode();
  }
  if (targets.empty() && !choice.shims && choice.service.empty()) {
    for (const std::string_view agent : AgentNames()) {
      if (IsPresent(agent)) targets.emplace_back(agent);
    }
    if (targets.empty()) throw UserError("found no agent; name one, as in `install claude`");
  }
  for (const std::string& target : targets) {
    target == "vscode" ? InstallVsCode() : InstallHook(target);
  }
  if (choice.shims) InstallShims();
  if (!choice.service.empty()) InstallService(choice.service);
}

void RemoveIdleDaemon() {
  const std::string state = StateDirectory(HomeDirectory());
  const std::string run = JoinPath(state, "run");
  const auto run_is_in_use = [&] { return rmdir(run.c_str()) == -1 && errno == ENOTEMPTY; };
  // A daemon that starts saves what a crash left there.
  if (!ctl::ControlClient::IfRunning() && run_is_in_use()) ctl::ControlClient().Status();
  if (auto daemon = ctl::ControlClient::IfRunning()) {
    if (!daemon->Status().sandboxes().empty()) return Say("The daemon stays, since sandboxes run.");
    daemon->Shutdown(/*restart=*/false);
    Say("Stopped the daemon.");
  }
  const UniqueFd lock(open(JoinPath(state, kLockFile).c_str(), O_RDWR | O_CLOEXEC));
  for (int attempt = 0; lock && flock(lock.get(), LOCK_EX | LOCK_NB) == -1; ++attempt) {
    if (attempt == 1000) return;  // Another client started it again.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (run_is_in_use()) {
    return Say(ctl::ShortPath(run) +
               " and the caches stay: a sandbox that lost its daemon still runs, or its state "
               "could not be saved.");
  }
  for (const char* name :
       {"cache", "registries", "daemon.1.log", kLogFile, kStartLockFile, kLockFile}) {
    RemoveTree(JoinPath(state, name));
  }
}

// One broken file must not keep the rest installed.
void Uninstall(const Choice& choice) {
  std::vector<std::string> targets = NamedTargets(choice);
  const bool everything =
      choice.all || (targets.empty() && !choice.shims && choice.service.empty());
  if (everything) {
    targets.assign(AgentNames().begin(), AgentNames().end());
    targets.emplace_back("vscode");
  }
  bool removed = (everything || choice.shims) && UninstallShims();
  std::vector<std::string> failures;
  const auto attempt = [&](const std::function<bool()>& remove) {
    try {
      removed |= remove();
    } catch (const std::exception& error) {
      failures.emplace_back(error.what());
    }
  };
  for (const std::string& target : targets) {
    attempt([&] { return target == "vscode" ? UninstallVsCode() : UninstallHook(target); });
  }
  if (everything || !choice.service.empty()) attempt(UninstallService);
  if (!failures.empty()) throw UserError(Join(failures, "; "));
  if (!removed) Say("Nothing was installed.");
  if (everything) RemoveIdleDaemon();
}

CLI::App* AddCommand(CLI::App& app, const std::string& name, const std::string& summary,
                     Choice& choice) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->add_option("agent", choice.targets, "claude, codex, copilot, cursor, gemini or vscode");
  command->add_option("--for", choice.for_targets, "The same as naming the agent")->delimiter(',');
  command->add_flag("--all", choice.all, "Every agent, present or not");
  command->add_flag("-y,--yes")->description("Accepted for scripts; nothing is asked");
  return command;
}

}  // namespace
}  // namespace install

void AddInstallCommands(CLI::App& app) {
  const auto choice = std::make_shared<install::Choice>();
  CLI::App* add = install::AddCommand(
      app, "install", "Wire the hook into agents that start without agentjail", *choice);
  add->add_flag("--shims,--with-path-shim", choice->shims,
                "Make plain claude, codex, copilot and gemini start through agentjail");
  add->add_flag("--service{auto}", choice->service,
                "Have systemd or launchd run the daemon; --service=NAME chooses which")
      ->check(CLI::IsMember({"auto", "systemd", "launchd"}));
  add->add_flag("--print", choice->print, "For vscode or --service: print, and change nothing");
  add->callback([choice] { install::Install(*choice); });

  CLI::App* remove = install::AddCommand(app, "uninstall",
                                         "Undo install; your policy and audit log stay", *choice);
  remove->add_flag("--shims,--path-shim-only", choice->shims, "The shims");
  remove->add_flag_callback(
      "--service", [choice] { choice->service = "auto"; }, "The systemd or launchd service");
  remove->callback([choice] { install::Uninstall(*choice); });
}

}  // namespace agentjail
