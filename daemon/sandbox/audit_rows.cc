#include "daemon/sandbox/audit_rows.h"

#include <sys/wait.h>

#include "base/text.h"
#include "daemon/host/processes.h"

namespace agentjail {
namespace {

AuditEvent SandboxRow(const Sandbox& sandbox, const char* kind, const char* verdict) {
  const std::vector<std::string> argv(sandbox.request.argv().begin(), sandbox.request.argv().end());
  return {.session = sandbox.id,
          .kind = kind,
          .verdict = verdict,
          .rule = sandbox.request.has_permissions() ? "permish" : "shield",
          .subject = ShellJoin(argv)};
}

}  // namespace

AuditEvent LaunchRow(const Sandbox& sandbox) {
  const Spec& spec = *sandbox.spec;
  const v1::Permissions& permissions = sandbox.request.permissions();
  AuditEvent row = SandboxRow(sandbox, "launch", "allow");
  row.reason = spec.permissions.empty() ? Join(spec.notices, "; ") : spec.permissions;
  row.figures["pid"] = sandbox.pid;
  row.details = {
      {"tier", std::string(TierName(spec.tier))},
      {"project", spec.project},
      {"directory", spec.directory},
      {"agent", spec.agent},
      {"permissions", spec.permissions},
      {"enclosing", spec.enclosing},
      {"read_paths",
       ShellJoin(std::vector(permissions.read_paths().begin(), permissions.read_paths().end()))},
      {"write_paths",
       ShellJoin(std::vector(permissions.write_paths().begin(), permissions.write_paths().end()))}};
  std::erase_if(row.details, [](const auto& detail) { return detail.second.empty(); });
  return row;
}

AuditEvent RefusedLaunchRow(const Sandbox& sandbox, const std::string& cause) {
  AuditEvent row = SandboxRow(sandbox, "launch", "deny");
  row.reason = cause;
  return row;
}

AuditEvent ExitRow(const Sandbox& sandbox, size_t processes_ended) {
  AuditEvent row = SandboxRow(sandbox, "exit", sandbox.failure.empty() ? "allow" : "deny");
  const auto lasted = std::chrono::system_clock::now() - sandbox.started;
  row.figures["milliseconds"] = duration_cast<std::chrono::milliseconds>(lasted).count();
  if (processes_ended > 0) row.figures["processes_ended"] = static_cast<long long>(processes_ended);
  if (const std::optional<int> status = WaitStatusOf(sandbox.process.get(), sandbox.pid)) {
    const bool exited = WIFEXITED(*status);
    const int number = exited ? WEXITSTATUS(*status) : WTERMSIG(*status);
    row.figures[exited ? "status" : "signal"] = number;
    row.reason = (exited ? "exit status " : "ended by signal ") + std::to_string(number);
  }
  if (!sandbox.failure.empty()) row.reason = "the sandbox could not be set up: " + sandbox.failure;
  for (const std::string& remark : sandbox.remarks) {
    row.reason += (row.reason.empty() ? "" : "; ") + remark;
  }
  return row;
}

}  // namespace agentjail
