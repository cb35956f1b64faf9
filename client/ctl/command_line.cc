#include "client/ctl/command_line.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/commands.h"
#include "client/ctl/install.h"
#include "client/ctl/terminal.h"
#include "client/ctl/times.h"

namespace agentjail::ctl {
namespace {

constexpr int kUsageStatus = 2;

std::string TimeProblem(const std::string& text) {
  try {
    ParseMoment(text);
    return "";
  } catch (const UserError& error) {
    return error.what();
  }
}

// The original's `policy add` took a Rego file.
std::string RegoProblem(const std::string& word) {
  if (!word.ends_with(".rego")) return "";
  return "Rego is not evaluated; rewrite it as a YAML rule pack in ~/.agentjail/rules";
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "agentjailctl " + std::string(Version()));
    app_.require_subcommand(0, 1);
    AddCommonFlags(app_);
    AddStatusCommands();
    AddAuditCommands();
    AddWhyCommands();
    AddAllowCommands();
    AddPolicyCommands();
    AddServerCommands();
    AddTrustCommands();
    AddInstallCommands(app_);
    Command(app_, "version", "Print the version", [] {
      PrintLine("agentjailctl " + std::string(Version()));
      return 0;
    });
  }

  int Run(std::vector<std::string> arguments) {
    if (arguments.empty() || arguments[0] == "help") {
      if (!arguments.empty()) arguments.erase(arguments.begin());
      arguments.emplace_back("--help");
    }
    std::ranges::reverse(arguments);
    try {
      app_.parse(arguments);
    } catch (const CLI::ParseError& error) {
      const bool is_usage =
          error.get_exit_code() >= static_cast<int>(CLI::ExitCodes::IncorrectConstruction);
      if (!is_usage) return app_.exit(error);
      return Usage(error.what());
    }
    const auto action = actions_.find(Chosen());
    if (action != actions_.end()) return action->second();
    // The install commands have run by now, as callbacks of the parser.
    return groups_.contains(Chosen()) ? Usage("a command is missing") : 0;
  }

 private:
  const CLI::App* Chosen() const {
    const CLI::App* command = &app_;
    while (!command->get_subcommands().empty()) command = command->get_subcommands()[0];
    return command;
  }

  int Usage(const std::string& problem) const {
    std::string path;
    for (const CLI::App* at = Chosen(); at != nullptr; at = at->get_parent()) {
      path.insert(0, at->get_name() + " ");
    }
    std::vector<std::string> choices;
    for (const CLI::App* command : Chosen()->get_subcommands({}))
      choices.push_back(command->get_name());
    const bool choose = groups_.contains(Chosen());
    Warn(problem + "; " +
         (choose ? "write one of " + Join(choices, ", ") : "see: " + path + "--help"));
    return kUsageStatus;
  }

  void AddCommonFlags(CLI::App& command) {
    command.add_flag("--json", options_.json, "Print JSON");
    command.add_flag_callback("--no-color", DisableColour, "Never use colour");
  }

  CLI::App& Command(CLI::App& parent, const char* name, const char* help,
                    std::function<int()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.require_subcommand(0, 1);
    AddCommonFlags(command);
    actions_[&command] = std::move(action);
    return command;
  }

  CLI::App& Group(const char* name, const char* help) {
    CLI::App& group = *app_.add_subcommand(name, help);
    group.require_subcommand(0, 1);
    AddCommonFlags(group);
    groups_.insert(&group);
    return group;
  }

  // Asks as a launch with these flags would.
  CLI::App& WithScope(CLI::App& command) {
    command.add_option("--policy", options_.scope.policy_file,
                       "Instead of ~/.agentjail/policy.yaml");
    command.add_flag("--tunnel", options_.scope.tunnel, "As a launch with this flag");
    command.add_flag("--netproxy", options_.scope.netproxy, "As a launch with this flag");
    command.add_flag("--no-provider-gateway", options_.scope.no_gateway,
                     "As a launch with this flag");
    return command;
  }

  // With no `key`, the command takes it as an argument.
  CLI::App& EditCommand(CLI::App& parent, const char* name, const char* help,
                        v1::PolicyEdit::Operation operation, const char* key = "",
                        const char* fixed_value = nullptr) {
    CLI::App& command = Command(parent, name, help, [=, this] {
      v1::PolicyEdit edit;
      edit.set_operation(remove_ ? v1::PolicyEdit::REMOVE : operation);
      edit.set_key(ToValidUtf8(*key == '\0' ? word_ : key));
      edit.set_project(project_);
      edit.set_force(force_);
      edit.set_reason(reason_);
      if (fixed_value != nullptr) edit.add_values(fixed_value);
      for (const std::string& value : words_) edit.add_values(value);
      return EditPolicy(options_, edit);
    });
    AddEditFlags(command);
    return command;
  }

  void AddEditFlags(CLI::App& command) {
    command.add_flag("--project", project_, "Edit the project's policy instead of your own");
    command.add_option("--policy", options_.scope.policy_file, "Edit this file instead");
    command.add_option("--reason", reason_, "Kept in the audit log");
    command.add_flag("-y,--yes", yes_)->group("");  // Nothing is asked; scripts may pass it anyway.
  }

  void TakeWords(CLI::App& command, const char* name) {
    command.add_option(name, words_)->required();
  }

  void AddStatusCommands() {
    WithScope(Command(app_, "status", "The daemon, the policy and the live sandboxes",
                      [this] { return ShowStatus(options_); }));
    WithScope(Command(app_, "doctor",
                      "Check this host with a real launch; show the network settings",
                      [this] { return RunDoctor(options_); }));
    CLI::App& daemon = Group("daemon", "Start, stop or restart the daemon");
    Command(daemon, "start", "Start it, if it is not running",
            [this] { return StartDaemon(options_); });
    Command(daemon, "stop", "Stop it; live sandboxes lose their hook and network",
            [this] { return StopDaemon(options_); });
    Command(daemon, "restart", "Restart it; live sandboxes carry on",
            [this] { return RestartDaemon(options_); });
    Command(daemon, "status", "Exit 0 if it runs; starts nothing",
            [this] { return ShowDaemon(options_); });
  }

  void AddAuditFlags(CLI::App& command) {
    const std::vector<std::string> kinds = {"launch",   "exit",     "hook",   "net",
                                            "provider", "approval", "policy", "file"};
    const std::vector<std::string> verdicts = {"allow", "ask", "deny"};
    command.add_option("--since", audit_.since, "An age such as 10m or 7d, or a date")
        ->check(TimeProblem);
    command.add_option("--until", audit_.until, "The same")->check(TimeProblem);
    command.add_option("--kind", audit_.kinds)
        ->delimiter(',')
        ->transform(CLI::IsMember(kinds, CLI::ignore_case));
    command.add_option("--verdict,--action", audit_.verdicts)
        ->delimiter(',')
        ->transform(CLI::IsMember(verdicts, CLI::ignore_case));
    command.add_option("--session", audit_.session, "A sandbox's ID, or its start");
    command.add_option("--tool", audit_.tool, "The agent's name for a tool, such as Bash");
    command.add_option("--rule", audit_.rule, "A rule ID or glob");
    command.add_option("--grep", audit_.text, "Text in the subject or the reason");
    command.add_option("-n,--latest,--limit", audit_.latest, "Only the newest N rows")
        ->check(CLI::Range(1U, UINT32_MAX));
    command.add_flag("-v,--verbose", audit_.verbose, "With every reason and detail");
    command.add_flag("--bodies", audit_.bodies, "With recorded requests and responses");
    auto* follow = command.add_flag("-f,--follow", audit_.follow, "Go on printing new rows");
    auto* csv = command.add_flag("--csv", audit_.csv, "Print CSV")->excludes("--json");
    command.add_flag("--summary", audit_.summary, "One line of counts for each sandbox")
        ->excludes(follow, csv);
  }

  void AddAuditCommands() {
    CLI::App& audit = Command(app_, "audit", "What was launched, decided and reached",
                              [this] { return ShowAudit(options_, audit_); });
    AddAuditFlags(audit);
    Command(audit, "show", "One row in full, with its bodies",
            [this] { return ShowAuditRow(options_, row_); })
        .add_option("ID", row_)
        ->required()
        ->check(CLI::Range(int64_t{1}, INT64_MAX));
    Command(audit, "verify", "Find an edited, removed or reordered row",
            [this] { return VerifyAudit(options_); });

    CLI::App& logs = Command(app_, "logs", "The same as audit --follow", [this] {
      audit_.follow = !no_follow_ && !audit_.summary;
      return ShowAudit(options_, audit_);
    });
    AddAuditFlags(logs);
    logs.add_flag("--no-follow", no_follow_, "End after the rows that are there");
    logs.add_flag_callback("--basic", DisableColour, "The same as --no-color");
    logs.add_flag("--all")->description("Every kind of row, which is the default");
  }

  // One argument is a command line; several are its words.
  static std::string CommandOf(std::vector<std::string> words) {
    if (!words.empty() && words[0] == "--") words.erase(words.begin());
    return words.size() == 1 ? words[0] : ShellJoin(words);
  }

  void TakeCommand(CLI::App& command) {
    command.add_option("--agent", question_.agent, "As a launch of this agent");
    command.add_option("COMMAND", words_, "One quoted command line, or its words");
    WithScope(command).positionals_at_end();
  }

  void AddWhyCommands() {
    CLI::App& why =
        Group("why", "Whether something is allowed, and by which rule: exit 0 if it is");
    const auto add = [&](const char* name, const char* help,
                         v1::WhyRequest::Question kind) -> CLI::App& {
      CLI::App& command = Command(why, name, help, [this, kind] {
        question_.kind = kind;
        if (kind == v1::WhyRequest::RUN) question_.subject = CommandOf(words_);
        return question_.subject.empty() ? Usage("nothing to ask about")
                                         : AskWhy(options_, question_);
      });
      command.add_option("--agent", question_.agent, "As a launch of this agent");
      return WithScope(command);
    };
    add("read", "A path", v1::WhyRequest::READ).add_option("PATH", question_.subject)->required();
    add("write", "A path", v1::WhyRequest::WRITE).add_option("PATH", question_.subject)->required();
    add("host", "HOST, HOST:PORT or a URL", v1::WhyRequest::HOST)
        .add_option("HOST", question_.subject)
        ->required();
    TakeWords(add("run", "A command line, as the hook judges it", v1::WhyRequest::RUN), "COMMAND");

    CLI::App& trial =
        Command(app_, "try", "The same, with exit 0 for any verdict; with no argument, reads lines",
                [this] {
                  if (question_.subject.empty()) question_.subject = CommandOf(words_);
                  return Try(options_, question_);
                });
    const auto path = [&](const char* flag, v1::WhyRequest::Question kind) {
      return trial.add_option(flag, question_.subject, "A path")
          ->each([this, kind](const std::string&) { question_.kind = kind; });
    };
    path("--read", v1::WhyRequest::READ)->excludes(path("--write", v1::WhyRequest::WRITE));
    TakeCommand(trial);
  }

  void AddAllowCommands() {
    CLI::App& allow = Group("allow", "Grant a path, host, port, socket, device or variable");
    AddEditFlags(allow);
    const auto add = [&](const char* name, const char* help, const char* key, const char* what) {
      CLI::App& command = EditCommand(allow, name, help, v1::PolicyEdit::ADD, key);
      command.add_flag("--remove", remove_, "Take the grant back");
      TakeWords(command, what);
    };
    add("read", "Reading a path", "file.read_only", "PATH");
    add("write", "Writing a path", "file.read_write", "PATH");
    add("host", "A host, in running sandboxes too", "network.extra_hosts", "HOST");
    add("port", "A port of this machine's loopback", "network.host_ports", "PORT");
    add("socket", "A Unix socket", "file.sockets", "PATH");
    add("device", "A device", "file.devices", "PATH");
    add("env", "A variable, with its real value", "secrets.env_passthrough", "NAME");

    CLI::App& sandbox = Group("sandbox", "Turn the sandbox on or off for later launches");
    EditCommand(sandbox, "enable", "Confine launches", v1::PolicyEdit::SET, "sandbox.enabled",
                "true");
    EditCommand(sandbox, "disable", "Launch with the hook only", v1::PolicyEdit::SET,
                "sandbox.enabled", "false");
  }

  void AddPolicyCommands() {
    CLI::App& policy = Group("policy", "Show, check and edit the policy and its rules");
    WithScope(Command(policy, "show", "Each value in effect, with its source", [this] {
      return ShowPolicy(options_, word_);
    })).add_option("KEY", word_, "Only this key or section");
    CLI::App& check =
        WithScope(Command(policy, "check", "Validate the policy and run every rule's examples",
                          [this] { return CheckPolicy(options_, words_, managed_); }));
    check.add_option("FILE", words_, "Only these policy files or rule packs");
    check.add_flag("--managed", managed_, "The files are managed policy");
    EditCommand(policy, "init", "Write a short commented policy file", v1::PolicyEdit::INIT);
    Command(policy, "schema", "Print the JSON Schema, for editors", PrintSchema);
    const auto edit_key = [&](const char* name, const char* help,
                              v1::PolicyEdit::Operation operation) {
      CLI::App& command = EditCommand(policy, name, help, operation);
      command.add_option("KEY", word_)->required()->check(RegoProblem);
      return command.add_option("VALUE", words_)->required();
    };
    edit_key("set", "Set a key", v1::PolicyEdit::SET)->expected(1);
    edit_key("add", "Add to a list", v1::PolicyEdit::ADD);
    edit_key("remove", "Remove from a list", v1::PolicyEdit::REMOVE);
    WithScope(Command(policy, "list", "The hook's rules", [this] { return ListRules(options_); }));
    TakeWords(EditCommand(policy, "enable", "Turn a rule on", v1::PolicyEdit::ENABLE_RULE), "RULE");
    CLI::App& disable =
        EditCommand(policy, "disable", "Turn a rule off", v1::PolicyEdit::DISABLE_RULE);
    disable.add_flag("--force", force_, "Even a core rule");
    TakeWords(disable, "RULE");
  }

  void AddServerCommands() {
    CLI::App& mcp = Group("mcp", "List, allow or block MCP servers");
    WithScope(Command(mcp, "list", "The lists, and the servers that you have configured",
                      [this] { return ListServers(options_); }));
    TakeWords(EditCommand(mcp, "allow", "Add to mcp.allowed", v1::PolicyEdit::ALLOW_SERVER),
              "SERVER");
    TakeWords(EditCommand(mcp, "block", "Add to mcp.blocked", v1::PolicyEdit::BLOCK_SERVER),
              "SERVER");
  }

  void AddTrustCommands() {
    CLI::App& trust = Command(app_, "trust", "Review what a project's policy grants, and accept it",
                              [this] { return Trust(options_, word_, yes_); });
    trust.add_option("DIRECTORY", word_, "By default the current one");
    trust.add_flag("-y,--yes", yes_, "Do not ask");
    Command(trust, "list", "The trusted files", [this] { return ListTrust(options_); });
    CLI::App& untrust = Command(app_, "untrust", "End a project's trust",
                                [this] { return Untrust(options_, word_); });
    untrust.add_option("DIRECTORY", word_, "By default the current one");
    untrust.add_flag("-y,--yes", yes_)->group("");
  }

  CLI::App app_{"See and control what agentjail allows.", "agentjailctl"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::set<const CLI::App*> groups_ = {&app_};  // Those that do nothing without a subcommand.

  // Only one command runs, so the commands share where their arguments go.
  Options options_;
  AuditOptions audit_;
  Question question_;
  std::string word_;
  std::vector<std::string> words_;
  std::string reason_;
  int64_t row_ = 0;
  bool project_ = false;
  bool remove_ = false;
  bool force_ = false;
  bool yes_ = false;
  bool managed_ = false;
  bool no_follow_ = false;
};

}  // namespace

int RunCommandLine(const std::vector<std::string>& arguments) {
  return CommandLine().Run(arguments);
}

}  // namespace agentjail::ctl
