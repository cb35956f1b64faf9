#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/commands.h"
#include "client/ctl/settings_view.h"

namespace agentjail::ctl {
namespace {

constexpr char kManagedLimit[] =
    "Managed policy binds what agentjail launches. It does not stop a user who starts an agent "
    "without agentjail.";

struct Outcome {
  bool succeeded = false;
  std::string output;  // Both streams.
};

// Runs the `agentjail` beside this program under the name `argv[0]`.
Outcome RunLauncher(const std::vector<std::string>& argv) {
  const std::string program = JoinPath(ProgramDirectory(), "agentjail");
  std::array<int, 2> ends = {};
  Check(pipe2(ends.data(), O_CLOEXEC), "pipe");
  const UniqueFd reader(ends[0]);
  UniqueFd writer(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writer.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.c_str(), &actions, nullptr, ToPointers(argv).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return {false, "cannot run " + program + ": " + std::generic_category().message(error) +
                       "; install agentjail again"};
  }
  writer.reset();
  const std::string output(Trim(ReadAll(reader.get(), 1 << 20, "the launcher's output")));
  int status = 0;
  Check(waitpid(child, &status, 0), "wait for", program);
  return {status == 0, output};
}

class Doctor {
 public:
  explicit Doctor(const Options& options) : options_(options) {}

  void CheckHost() {
    const Outcome probe = RunLauncher({"agentjail", "probe"});
    std::vector<std::string> problems;
    for (const std::string_view line : Split(probe.output, '\n')) {
      const std::string value(line.substr(line.find('=') + 1));
      if (line.starts_with("tier=")) tier_ = value;
      if (line.starts_with("landlock_abi=")) landlock_abi_ = std::stoi(value);
      if (line.starts_with("problem=") && !value.empty()) problems.push_back(value);
    }
    const char* state = tier_ == "full" ? "ok" : tier_ == "none" ? "FAIL" : "warn";
    Note(state, "host", "tier " + tier_ + ", Landlock ABI " + std::to_string(landlock_abi_));
    for (const std::string& problem : problems) Note("warn", "host", problem);
    if (probe.output.find("tier=") == std::string::npos) Note("FAIL", "host", probe.output);
  }

  // Returns whether the daemon answered and the policy loaded.
  bool CheckDaemonAndPolicy() {
    const char* step = "daemon";
    try {
      ControlClient client;
      v1::PolicyQuery query;
      *query.mutable_context() = MakeContext(options_.scope);
      const v1::StatusReply status = client.Status(query.context());
      Note("ok", step, "pid " + std::to_string(status.pid()) + ", version " + status.version());
      if (status.version() != Version()) {
        Note("warn", step,
             "this is version " + std::string(Version()) + "; run: agentjailctl daemon restart");
      }
      for (const std::string& problem : status.audit_problems()) Note("warn", "audit", problem);
      step = "policy";
      policy_ = client.DescribePolicy(query);
    } catch (const std::exception& error) {
      Note("FAIL", step, error.what());
      return false;
    }
    for (const std::string& file : policy_.files()) Note("ok", step, ShortPath(file));
    if (policy_.files().empty()) Note("ok", step, "the built-in defaults");
    for (const std::string& notice : policy_.notices()) Note("warn", step, notice);
    return true;
  }

  void CheckLaunch() {
    if (SettingsJson(policy_, "sandbox")["sandbox.enabled"]["value"] == false) {
      return Note("warn", "launch",
                  "the sandbox is off; turn it on with: agentjailctl sandbox enable");
    }
    const Scope& scope = options_.scope;
    std::vector<std::string> argv = {"agentjail-shield"};
    if (!scope.policy_file.empty()) argv.push_back("--policy=" + scope.policy_file);
    if (scope.tunnel) argv.emplace_back("--tunnel");
    if (scope.netproxy) argv.emplace_back("--netproxy");
    if (scope.no_gateway) argv.emplace_back("--no-provider-gateway");
    argv.insert(argv.end(), {"--", "true"});
    const Outcome launch = RunLauncher(argv);
    if (!launch.succeeded)
      return Note("FAIL", "launch", std::string(Split(launch.output, '\n').back()));
    Note("ok", "launch", "`" + ShellJoin(argv) + "` ran");
    for (const std::string_view line : Split(launch.output, '\n')) {
      const auto shown = [&](const std::string& notice) { return line.ends_with(notice); };
      if (!line.empty() && std::ranges::none_of(policy_.notices(), shown)) {
        Note("note", "launch", std::string(line));
      }
    }
  }

  int Report() const {
    const bool well =
        std::ranges::none_of(checks_, [](const auto& check) { return check[0] == "FAIL"; });
    if (options_.json) {
      Json checks = Json::array();
      for (const TableRow& check : checks_) {
        checks.push_back({{"name", check[1]}, {"state", ToLower(check[0])}, {"detail", check[2]}});
      }
      PrintJson({{"ok", well},
                 {"tier", tier_},
                 {"landlock_abi", landlock_abi_},
                 {"checks", checks},
                 {"network", SettingsJson(policy_, "network")},
                 {"managed", {{"active", policy_.managed()}, {"limit", kManagedLimit}}}});
      return well ? 0 : 1;
    }
    PrintTable(checks_);
    if (!policy_.settings().empty()) {
      PrintRaw(
          "\nNetwork settings (a flag beats the environment, then policy, then the default):\n");
      PrintTable(SettingsTable(policy_, "network", /*brief=*/true), "  ");
    }
    if (policy_.managed()) PrintRaw(std::string("\n") + kManagedLimit + "\n");
    return well ? 0 : 1;
  }

 private:
  void Note(const char* state, const char* name, std::string detail) {
    checks_.push_back({state, name, std::move(detail)});
  }

  const Options& options_;
  std::string tier_ = "none";
  int landlock_abi_ = 0;
  v1::PolicyDescription policy_;
  std::vector<TableRow> checks_;
};

}  // namespace

int RunDoctor(const Options& options) {
  Doctor doctor(options);
  doctor.CheckHost();
  if (doctor.CheckDaemonAndPolicy()) doctor.CheckLaunch();
  return doctor.Report();
}

}  // namespace agentjail::ctl
