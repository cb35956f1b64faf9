#include <poll.h>

#include <csignal>
#include <functional>
#include <thread>

#include "base/error.h"
#include "base/state.h"
#include "base/system.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/ctl/times.h"

namespace agentjail::ctl {
namespace {

Json DaemonJson(const v1::StatusReply& status) {
  return {{"running", true},
          {"pid", status.pid()},
          {"version", status.version()},
          {"started", UtcTime(status.started())},
          {"state_directory", status.state_directory()}};
}

Json StatusJson(const v1::StatusReply& status) {
  Json sandboxes = Json::array();
  for (const auto& sandbox : status.sandboxes()) {
    sandboxes.push_back({{"id", sandbox.id()},
                         {"pid", sandbox.pid()},
                         {"started", UtcTime(sandbox.started())},
                         {"agent", sandbox.agent()},
                         {"tier", sandbox.tier()},
                         {"project", sandbox.project()},
                         {"command", sandbox.command()}});
  }
  return {
      {"daemon", DaemonJson(status)},
      {"sandboxes", sandboxes},
      {"policy",
       {{"files", JsonList(status.policy_files())}, {"errors", JsonList(status.policy_errors())}}},
      {"audit", {{"problems", JsonList(status.audit_problems())}}}};
}

std::string DaemonSummary(const v1::StatusReply& status) {
  return "pid " + std::to_string(status.pid()) + ", version " + status.version() + ", since " +
         LocalTime(status.started());
}

int ReportRunning(const Options& options, const v1::StatusReply& status, const std::string& state) {
  if (options.json) {
    PrintJson({{"daemon", DaemonJson(status)}});
  } else {
    PrintLine("daemon " + state + ": " + DaemonSummary(status));
  }
  return 0;
}

void ReportStopped(const Options& options, const std::string& state) {
  if (options.json) return PrintJson({{"daemon", {{"running", false}, {"pid", nullptr}}}});
  PrintLine("daemon " + state);
}

// Nothing if no daemon runs, or if it ends before it answers.
std::optional<v1::StatusReply> RunningStatus() {
  try {
    if (auto client = ControlClient::IfRunning()) return client->Status();
  } catch (const DaemonUnreachable&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// This also tells of an orphan whose status nobody collects, as in a container with no init.
bool ProcessHasEnded(pid_t pid) {
  try {
    const UniqueFd process = OpenProcess(pid);
    pollfd ended = {process.get(), POLLIN};
    return poll(&ended, 1, 0) == 1;
  } catch (const std::system_error&) {
    return kill(pid, 0) == -1;
  }
}

void WaitForDaemon(const std::string& to_do, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw UserError("the daemon did not " + to_do + " in 30 seconds; see ~/.agentjail/" +
                      kLogFile);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

int ShowStatus(const Options& options) {
  const v1::StatusReply status = ControlClient().Status(MakeContext(options.scope));
  if (options.json) {
    PrintJson(StatusJson(status));
    return 0;
  }
  std::vector<TableRow> summary = {{"daemon", DaemonSummary(status)}};
  for (const std::string& file : status.policy_files())
    summary.push_back({"policy", ShortPath(file)});
  for (const std::string& error : status.policy_errors())
    summary.push_back({"policy error", error});
  if (summary.size() == 1) summary.push_back({"policy", "the built-in defaults"});
  for (const std::string& problem : status.audit_problems()) summary.push_back({"audit", problem});
  summary.push_back({"sandboxes", std::to_string(status.sandboxes_size())});
  PrintTable(summary);
  if (status.sandboxes().empty()) return 0;

  std::vector<TableRow> table = {{}, {"ID", "PID", "TIER", "STARTED", "PROJECT", "COMMAND"}};
  for (const auto& sandbox : status.sandboxes()) {
    table.push_back({sandbox.id(), std::to_string(sandbox.pid()), sandbox.tier(),
                     LocalTime(sandbox.started()), ShortPath(sandbox.project()),
                     sandbox.agent().empty() ? sandbox.command().substr(0, 200) : sandbox.agent()});
  }
  PrintTable(table);
  return 0;
}

int ShowDaemon(const Options& options) {
  if (const auto status = RunningStatus()) return ReportRunning(options, *status, "running");
  ReportStopped(options, "not running");
  return 1;
}

int StartDaemon(const Options& options) {
  return ReportRunning(options, ControlClient().Status(), "running");
}

int StopDaemon(const Options& options, bool force) {
  auto client = ControlClient::IfRunning();
  if (!client) {
    ReportStopped(options, "not running");
    return 0;
  }
  // An outdated daemon hands its sandboxes over first, so that this version's rule holds for them.
  if (!client->Status().sandboxes().empty()) client = ControlClient();
  const v1::StatusReply last = client->Shutdown(/*restart=*/false, force);
  client.reset();
  WaitForDaemon("stop", [&] {
    if (!ProcessHasEnded(last.pid())) return false;
    const auto other = RunningStatus();  // A client may have started another already.
    return !other || other->pid() != last.pid();
  });
  const std::string ended = ", and ended " + Plural(last.sandboxes_size(), "sandbox", "sandboxes");
  ReportStopped(options, "stopped" + (force && !last.sandboxes().empty() ? ended : ""));
  return 0;
}

int RestartDaemon(const Options& options) {
  auto client = ControlClient::IfRunning();
  if (!client) return StartDaemon(options);
  const v1::StatusReply last = client->Shutdown(/*restart=*/true);
  client.reset();
  std::optional<v1::StatusReply> next;
  WaitForDaemon("restart", [&] {
    next = RunningStatus();
    if (!next && ProcessHasEnded(last.pid())) next = ControlClient().Status();
    return next && next->started() != last.started();
  });
  return ReportRunning(options, next.value_or(last), "restarted");
}

}  // namespace agentjail::ctl
