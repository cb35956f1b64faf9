#include <algorithm>

#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/child.h"
#include "client/ctl/commands.h"
#include "client/ctl/doctor/findings.h"
#include "client/ctl/install_parts.h"
#include "client/ctl/settings_view.h"

namespace agentjail::ctl {
namespace {

constexpr char kManagedLimit[] =
    "Managed policy binds what agentjail launches. It does not stop a user who starts an agent "
    "without agentjail.";

// Runs the `agentjail` beside this program under the name `argv[0]`.
Child::Ending RunLauncher(const std::vector<std::string>& argv) {
  try {
    return Child({JoinPath(ProgramDirectory(), "agentjail"), argv}).Finish();
  } catch (const std::exception& error) {
    return {1, std::string(error.what()) + "; install agentjail again"};
  }
}

Json FindingJson(const Finding& finding) {
  return {{"name", finding.name},
          {"promise", finding.promise},
          {"state", ToLower(finding.state)},
          {"holds", finding.holds ? Json(*finding.holds) : Json()},
          {"detail", finding.detail},
          {"remedy", finding.remedy},
          {"stopped", finding.stopped}};
}

// Each remedy is printed once, after the guarantees that share it.
void PrintFindings(const std::vector<Finding>& findings) {
  std::vector<TableRow> rows;
  std::vector<std::pair<std::string, std::vector<std::string>>> remedies;
  for (const Finding& finding : findings) {
    const std::string lost = finding.holds == false ? "does not hold: " : "";
    rows.push_back({finding.state, finding.name,
                    finding.detail.empty() ? finding.promise : lost + finding.detail});
    if (finding.remedy.empty()) continue;
    auto shared = std::ranges::find(remedies, finding.remedy, [](auto& one) { return one.first; });
    if (shared == remedies.end()) shared = remedies.insert(shared, {finding.remedy, {}});
    shared->second.push_back(finding.name);
  }
  PrintRaw("\nGuarantees, each tried in a throw-away HOME, first unconfined and then confined:\n");
  PrintTable(rows, "  ");
  if (!remedies.empty()) PrintRaw("\nRemedies:\n");
  for (const auto& [remedy, names] : remedies) PrintLine("  " + Join(names, ", ") + ": " + remedy);
}

class Doctor {
 public:
  explicit Doctor(const Options& options) : options_(options) {}

  void CheckHost() {
    const std::string probe = RunLauncher({"agentjail", "probe"}).output;
    for (const std::string_view line : Split(probe, '\n')) {
      const std::string value(line.substr(line.find('=') + 1));
      if (line.starts_with("tier=")) host_.tier = value;
      if (line.starts_with("landlock_abi=")) host_.landlock_abi = std::stoi(value);
      if (line.starts_with("problem=") && !value.empty()) host_.problems.push_back(value);
    }
    const char* state = host_.HasTopTier() ? "ok" : host_.tier == "none" ? "FAIL" : "warn";
    const std::string landlock = ", Landlock ABI " + std::to_string(host_.landlock_abi);
    Note(state, "host", "tier " + host_.tier + (host_.tier == "seatbelt" ? "" : landlock));
    for (const std::string& problem : host_.problems) Note("warn", "host", problem);
    if (probe.find("tier=") == std::string::npos) Note("FAIL", "host", probe);
  }

  void TryGuarantees() {
    try {
      proof_ = ProveGuarantees();
      if (!proof_->work_problem.empty()) Note("FAIL", "trial", proof_->work_problem);
    } catch (const std::exception& error) {
      Note("FAIL", "trial", std::string("no guarantee was tried: ") + error.what());
    }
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
      waivers_ = FindWaivers(client, query.context(), policy_);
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
    const Child::Ending launch = RunLauncher(argv);
    if (launch.status != 0)
      return Note("FAIL", "launch", std::string(Split(launch.output, '\n').back()));
    Note("ok", "launch", "`" + ShellJoin(argv) + "` ran");
    for (const std::string_view line : Split(launch.output, '\n')) {
      const auto shown = [&](const std::string& notice) { return line.ends_with(notice); };
      if (!line.empty() && std::ranges::none_of(policy_.notices(), shown)) {
        Note("note", "launch", std::string(line));
      }
    }
  }

  void CheckInstallation() {
    for (const install::Inspection& hook : install::InspectHooks()) {
      Note(hook.state, "hook", hook.detail);
    }
    if (const auto service = install::InspectService()) {
      Note(service->state, "service", service->detail);
    }
  }

  int Report() const {
    std::vector<Finding> findings;
    if (proof_) findings = Interpret(*proof_, host_, waivers_, policy_.managed());
    const bool well =
        std::ranges::none_of(checks_, [](const auto& check) { return check[0] == "FAIL"; }) &&
        std::ranges::count(findings, "FAIL", &Finding::state) == 0;
    if (options_.json) {
      Json checks = Json::array();
      for (const TableRow& check : checks_) {
        checks.push_back({{"name", check[1]}, {"state", ToLower(check[0])}, {"detail", check[2]}});
      }
      Json guarantees = Json::array();
      for (const Finding& finding : findings) guarantees.push_back(FindingJson(finding));
      PrintJson({{"ok", well},
                 {"tier", host_.tier},
                 {"landlock_abi", host_.landlock_abi},
                 {"checks", checks},
                 {"guarantees", guarantees},
                 {"network", SettingsJson(policy_, "network")},
                 {"managed", {{"active", policy_.managed()}, {"limit", kManagedLimit}}}});
      return well ? 0 : 1;
    }
    PrintTable(checks_);
    if (proof_) PrintFindings(findings);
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
  HostReport host_;
  std::optional<Proof> proof_;
  Waivers waivers_;
  v1::PolicyDescription policy_;
  std::vector<TableRow> checks_;
};

}  // namespace

int RunDoctor(const Options& options) {
  Doctor doctor(options);
  doctor.CheckHost();
  doctor.TryGuarantees();  // Before gRPC starts its threads.
  if (doctor.CheckDaemonAndPolicy()) doctor.CheckLaunch();
  doctor.CheckInstallation();
  return doctor.Report();
}

}  // namespace agentjail::ctl
