#include "client/ctl/command_line.h"

#include "base/error.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/approvals.h"
#include "client/ctl/command_tree.h"
#include "client/ctl/commands.h"
#include "client/ctl/completion/complete.h"
#include "client/ctl/install.h"
#include "client/ctl/session/commands.h"
#include "client/ctl/terminal.h"
#include "client/ctl/times.h"
#include "client/ctl/ui.h"

namespace agentjail::ctl {
namespace {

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

// Every command, its arguments, and the function that carries it out.
class CommandLine : public CommandTree {
 public:
  explicit CommandLine(Options& options) : CommandTree(options.json), options_(options) {
    root().set_version_flag("--version", "agentjailctl " + std::string(Version()));
    AddStatusCommands();
    AddAuditCommands();
    AddWhyCommands();
    AddAllowCommands();
    AddPolicyCommands();
    AddServerCommands();
    AddTrustCommands();
    AddApprovalCommands(*this, options_);
    AddUiCommand(*this, options_);
    AddSessionCommands(*this, options_);
    AddInstallCommands(root());
    Command(root(), "complete", "For shells: complete the NUL-ended words on standard input",
            [this] { return Complete(root()); });
    Command(root(), "version", "Print the version", [] {
      PrintLine("agentjailctl " + std::string(Version()));
      return 0;
    });
  }

 private:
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
      return EditPolicy(options_, edit, yes_);
    });
    AddEditFlags(command);
    return command;
  }

  void AddEditFlags(CLI::App& command) {
    command.add_flag("--project", project_, "Edit the project's policy instead of your own");
    command.add_option("--policy", options_.scope.policy_file, "Edit this file instead");
    command.add_option("--reason", reason_, "Kept in the audit log");
    command.add_flag("-y,--yes", yes_, "Do not ask before a grant replaces a denial");
  }

  void TakeWords(CLI::App& command, const char* name) {
    command.add_option(name, words_)->required();
  }

  void AddStatusCommands() {
    WithScope(Command(root(), "status", "The daemon, the policy and the live sandboxes",
                      [this] { return ShowStatus(options_); }));
    WithScope(Command(root(), "doctor",
                      "Prove which guarantees hold here; check the daemon, hooks and policy",
                      [this] { return RunDoctor(options_); }));
    CLI::App& daemon = Group("daemon", "Start, stop or restart the daemon");
    Command(daemon, "start", "Start it, if it is not running",
            [this] { return StartDaemon(options_); });
    Command(daemon, "stop", "Stop it, unless a sandbox runs", [this] {
      return StopDaemon(options_, force_);
    }).add_flag("--force", force_, "End the sandboxes that run");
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
    command.add_option("--session", audit_.session,
                       "A session's name, or the start of a sandbox's ID");
    command.add_flag("--cloud", audit_.cloud, "The session is a remote one")->needs("--session");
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
    CLI::App& audit = Command(root(), "audit", "What was launched, decided and reached",
                              [this] { return ShowAudit(options_, audit_); });
    AddAuditFlags(audit);
    Command(audit, "show", "One row in full, with its bodies",
            [this] { return ShowAuditRow(options_, row_); })
        .add_option("ID", row_)
        ->required()
        ->check(CLI::Range(int64_t{1}, INT64_MAX));
    Command(audit, "verify", "Find an edited, removed or reordered row",
            [this] { return VerifyAudit(options_); });

    CLI::App& logs = Command(root(), "logs", "The same as audit --follow", [this] {
      audit_.follow = !no_follow_ && !audit_.summary;
      return ShowAudit(options_, audit_);
    });
    AddAuditFlags(logs);
    logs.add_flag("--no-follow", no_follow_, "End after the rows that are there");
    logs.add_flag_callback("--basic", DisableColour, "The same as --no-color");
    logs.add_flag("--all")->description("Every kind of row, which is the default");
  }

  CLI::App& QuestionCommand(CLI::App& parent, const char* name, const char* help, Action action) {
    CLI::App& command = Command(parent, name, help, [this, action = std::move(action)] {
      // One argument is a command line; several are its words.
      if (!words_.empty()) question_.subject = words_.size() == 1 ? words_[0] : ShellJoin(words_);
      return action();
    });
    command.add_option("--agent", question_.agent, "As a launch of this agent");
    command.add_option("--session", options_.scope.session, "In this session's copy");
    return WithScope(command);
  }

  void AddWhyCommands() {
    using Request = v1::WhyRequest;
    CLI::App& why =
        Group("why", "Whether something is allowed, and by which rule: exit 0 if it is");
    const auto add = [&](const char* name, const char* help, Request::Question kind) {
      return &QuestionCommand(why, name, help, [this, kind] {
        question_.kind = kind;
        return question_.subject.empty() ? Usage("nothing to ask about")
                                         : AskWhy(options_, question_);
      });
    };
    add("read", "A path", Request::READ)->add_option("PATH", question_.subject);
    add("write", "A path", Request::WRITE)->add_option("PATH", question_.subject);
    add("host", "HOST, HOST:PORT or a URL", Request::HOST)->add_option("HOST", question_.subject);
    EndWithShellCommand(*add("run", "A command line, as the hook judges it", Request::RUN), words_);

    CLI::App& trial = QuestionCommand(
        root(), "try", "The same, with exit 0 for any verdict; with no argument, reads lines",
        [this] {
          if (question_.kind != Request::RUN && !words_.empty())
            return Usage("give a path or a command");
          return Try(options_, question_);
        });
    const auto path = [&](const char* flag, Request::Question kind) {
      return trial.add_option(flag, question_.subject, "A path")
          ->each([this, kind](const std::string&) { question_.kind = kind; });
    };
    path("--read", Request::READ)->excludes(path("--write", Request::WRITE));
    EndWithShellCommand(trial, words_);
  }

  void AddAllowCommands() {
    CLI::App& allow = Group("allow", "Grant a path, host, port, socket, device or variable");
    AddEditFlags(allow);
    const auto add = [&](const char* name, const char* help, const char* key, const char* what) {
      CLI::App& command = EditCommand(allow, name, help, v1::PolicyEdit::ADD, key);
      command.add_flag("--remove", remove_, "Take the grant back");
      TakeWords(command, what);
      command.get_option(what)->check([](const std::string& word) {
        return word.empty() ? "it is empty; if you gave a variable, set it first" : "";
      });
      if (std::string_view(what) != "PATH") command.get_option(what)->delimiter(',');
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
    WithScope(Command(sandbox, "status", "Whether it is on, and by which setting",
                      [this] { return ShowPolicy(options_, "sandbox"); }));
  }

  std::array<CLI::Option*, 2> AddEvidenceFlags(CLI::App& command) {
    return {command.add_option("--since", audit_.since, "An age such as 10m or 7d, or a date")
                ->check(TimeProblem),
            command.add_option("--session", audit_.session,
                               "A session's name, or the start of a sandbox's ID")};
  }

  void AddPolicyCommands() {
    CLI::App& policy = Group("policy", "Show, check and edit the policy and its rules");
    WithScope(Command(policy, "show", "Each value in effect, with its source",
                      [this] { return ShowPolicy(options_, word_); }))
        .alias("get")
        ->add_option("KEY", word_, "Only this key or section");
    CLI::App& check = WithScope(
        Command(policy, "check", "Validate the policy and run every rule's examples", [this] {
          if (!word_.empty()) return ReplayPolicy(options_, audit_, word_);
          return CheckPolicy(options_, words_, managed_);
        }));
    auto* files = check.add_option("FILE", words_, "Only these policy files or rule packs");
    auto* managed = check.add_flag("--managed", managed_, "The files are managed policy");
    auto* replay =
        check.add_option("--replay", word_, "Show what this draft would have decided differently");
    replay->type_name("FILE")->excludes(files, managed, "--policy");
    for (CLI::Option* filter : AddEvidenceFlags(check)) filter->needs(replay);
    AddEvidenceFlags(
        WithScope(Command(policy, "suggest", "The grants that would lift the recorded refusals",
                          [this] { return SuggestGrants(options_, audit_); })));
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
    CLI::App& trust =
        Command(root(), "trust", "Review what a project's policy grants, and accept it",
                [this] { return Trust(options_, word_, yes_); });
    trust.add_option("DIRECTORY", word_, "By default the current one");
    trust.add_flag("-y,--yes", yes_, "Do not ask");
    Command(trust, "list", "The trusted files", [this] { return ListTrust(options_); });
    CLI::App& untrust = Command(root(), "untrust", "End a project's trust",
                                [this] { return Untrust(options_, word_); });
    untrust.add_option("DIRECTORY", word_, "By default the current one");
    untrust.add_flag("-y,--yes", yes_)->group("");
  }

  // Only one command runs, so the commands share where their arguments go.
  Options& options_;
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
  Options options;
  return CommandLine(options).Run(arguments);
}

}  // namespace agentjail::ctl
