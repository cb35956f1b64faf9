#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/child.h"
#include "client/ctl/commands.h"
#include "client/ctl/install_parts.h"
#include "client/ctl/service/managers.h"
#include "client/ctl/terminal.h"

namespace agentjail::install {
namespace {

// Returns the first failure, or nothing.
std::string AskManager(const ServiceManager::Commands& commands) {
  for (const std::vector<std::string>& argv : commands) {
    try {
      const ctl::Child::Ending ending = ctl::Child({argv.front(), argv}).Finish();
      if (ending.status != 0) return "`" + ShellJoin(argv) + "` failed: " + ending.output;
    } catch (const UserError& error) {
      return error.what();
    }
  }
  return "";
}

void RequireOfManager(const ServiceManager::Commands& commands) {
  const std::string failure = AskManager(commands);
  if (!failure.empty()) throw UserError(failure + "; to undo: agentjailctl uninstall --service");
}

bool FileIsPresent(const ServiceManager::File& file) {
  return access(file.path.c_str(), F_OK) == 0;
}
bool FileIsCurrent(const ServiceManager::File& file) {
  return ReadFile(file.path, kMaxSettingsBytes) == file.text;
}

// The daemon refuses to stop while sandboxes run.
bool StopDaemonIfIdle() {
  auto daemon = ctl::ControlClient::IfRunning();
  if (!daemon) return true;
  if (!daemon->Status().sandboxes().empty()) return false;
  ctl::StopDaemon({});
  ctl::FlushOutput();
  return true;
}

void WriteServiceFile(const ServiceManager::File& file) {
  const std::string name = ctl::ShortPath(file.path);
  const auto before = ReadFile(file.path, kMaxSettingsBytes);
  if (before == file.text) return Say("Already installed: " + name);
  const std::string backup = file.path + ".agentjail-backup";
  if (before) WriteFileAtomically(backup, *before);
  MakeDirectories(std::string(ParentOf(file.path)));
  WriteFileAtomically(file.path, file.text, 0644);
  Say("Installed " + name + (before ? " (backup: " + std::string(BaseName(backup)) + ")" : ""));
}

// A manager whose files cannot even be written has none installed.
std::vector<ServiceManager> InstalledManagers() {
  std::vector<ServiceManager> installed;
  for (const char* name : {"systemd", "launchd"}) {
    try {
      ServiceManager manager = DescribeManager(name);
      if (std::ranges::any_of(manager.files, FileIsPresent))
        installed.push_back(std::move(manager));
    } catch (const UserError&) {
      continue;
    }
  }
  return installed;
}

}  // namespace

void PrintService(std::string_view name) {
  const ServiceManager manager = DescribeManager(name);
  for (const ServiceManager::File& file : manager.files) {
    if (manager.files.size() > 1) Say("# " + file.path);
    WriteAll(STDOUT_FILENO, file.text, "standard output");
  }
}

void InstallService(std::string_view name) {
  const ServiceManager manager = DescribeManager(name);
  if (const std::string failure = AskManager(manager.check); !failure.empty()) {
    throw UserError(manager.name + " does not run for you here (" + failure +
                    "); use a login session, or do without: the daemon starts on first use");
  }
  EnsureStateDirectory(StateDirectory(HomeDirectory()));
  for (const ServiceManager::File& file : manager.files) WriteServiceFile(file);
  RequireOfManager(manager.enable);
  if (!StopDaemonIfIdle()) {
    return Say("Sandboxes are running, so their daemon stays. " + manager.name +
               " takes over at your next login, or when you run this again after they end.");
  }
  AskManager(manager.stop);  // An earlier install's, if there is one.
  RequireOfManager(manager.start);
  Say(manager.name + " now runs the daemon.");
}

// The files go even where the manager cannot be reached.
bool UninstallService() {
  const std::vector<ServiceManager> managers = InstalledManagers();
  for (const ServiceManager& manager : managers) {
    const bool idle = StopDaemonIfIdle();
    if (idle) AskManager(manager.stop);
    const std::string failure = AskManager(manager.disable);
    for (const ServiceManager::File& file : manager.files) {
      if (!FileIsPresent(file)) continue;
      Check(unlink(file.path.c_str()), "remove", file.path);
      Say("Removed " + ctl::ShortPath(file.path));
    }
    if (idle) AskManager(manager.forget);
    if (!idle) Say("Sandboxes are running, so their daemon stays until you log out or stop it.");
    if (!failure.empty()) ctl::Warn(failure);
  }
  return !managers.empty();
}

std::optional<Inspection> InspectService() {
  const std::vector<ServiceManager> managers = InstalledManagers();
  if (managers.empty()) return std::nullopt;
  for (const ServiceManager::File& file : managers.front().files) {
    try {
      if (FileIsCurrent(file)) continue;
    } catch (const std::exception& error) {
      return Inspection{"warn", error.what()};
    }
    return Inspection{"warn", ctl::ShortPath(file.path) +
                                  " is missing, edited or another install's; run: agentjailctl "
                                  "install --service"};
  }
  return Inspection{"ok", "installed for " + managers.front().name};
}

}  // namespace agentjail::install
