#include "client/ctl/session/commands.h"

#include <algorithm>

#include "base/error.h"
#include "base/session_names.h"
#include "base/text.h"
#include "client/ctl/cloud/backend.h"
#include "client/ctl/command_tree.h"
#include "client/ctl/session/local_backend.h"
#include "client/ctl/session/review.h"

namespace agentjail::ctl {
namespace {

// Only one command runs, so they share where their arguments go.
class SessionCommands : public std::enable_shared_from_this<SessionCommands> {
 public:
  SessionCommands(CommandTree& tree, Options& options)
      : tree_(tree),
        options_(options),
        group_(tree.Group("session", "Review, apply and manage work on copies of a project")) {}

  void Add() {
    Command("list", "The sessions and their states", [this] { return Backend()->List(); });
    Named("stop", "End its command; files, variables and conversation stay",
          [this] { return Backend()->Stop(name_); });
    AddResume();
    AddReview();
    Named("delete", "Remove all of it", [this] {
      return Backend()->Delete(name_, launch_.yes);
    }).add_flag("-y,--yes", launch_.yes, "Do not ask");
    Named("logs", "The output of its detached launches", [this] {
      return Backend()->ShowLogs(name_, follow_);
    }).add_flag("-f,--follow", follow_, "Until it stops");
    Command("usage", "Running time and storage", [this] { return Backend()->ShowUsage(name_); })
        .add_option("NAME", name_, "By default all")
        ->check(SessionNameCheck);
    AddLaunch();
  }

 private:
  static std::string SessionNameCheck(const std::string& name) { return SessionNameProblem(name); }

  CLI::App& Command(const char* name, const char* help, const CommandTree::Action& action) {
    CLI::App& command =
        tree_.Command(group_, name, help, [action, self = shared_from_this()] { return action(); });
    command.add_flag("--cloud", cloud_, "On the Kubernetes cluster");
    return command;
  }

  CLI::App& Named(const char* name, const char* help, const CommandTree::Action& action) {
    CLI::App& command = Command(name, help, action);
    command.add_option("NAME", name_)->required()->check(SessionNameCheck);
    return command;
  }

  // A name that no local session has may be a remote one's.
  std::unique_ptr<SessionBackend> Backend() {
    if (cloud_) return MakeCloudBackend(options_);
    std::unique_ptr<SessionBackend> local = MakeLocalBackend(options_);
    if (name_.empty() || local->MayHave(name_)) return local;
    std::unique_ptr<SessionBackend> remote = MakeCloudBackend(options_);
    if (remote->MayHave(name_)) return remote;
    throw UserError("there is no session " + name_ + "; see: agentjailctl session list");
  }

  void AddResume() {
    CLI::App& resume = Command("resume", "Go on with it", [this] { return Resume(); });
    resume.add_flag("--detach", launch_.detach, "In the background");
    tree_.EndWithShellCommand(resume, launch_.argv);
    resume.get_option("COMMAND")->description(
        "The session's name; after --, another command or the agent's arguments");
  }

  int Resume() {
    std::vector<std::string>& words = launch_.argv;
    if (words.empty()) return tree_.Usage("the session's name is required");
    name_ = words[0];
    if (!SessionNameProblem(name_).empty()) return tree_.Usage(SessionNameProblem(name_));
    auto rest = words.begin() + 1;
    for (; rest != words.end() && (*rest == "--cloud" || *rest == "--detach"); ++rest) {
      (*rest == "--cloud" ? cloud_ : launch_.detach) = true;
    }
    if (rest != words.end() && *rest == "--") ++rest;
    return Backend()->Resume(name_, {rest, words.end()}, launch_.detach);
  }

  CLI::App& Reviewing(const char* name, const char* help, Reviewer::Action action) {
    CLI::App& command = Named(name, help, [this, action] {
      const Reviewer::Action chosen = undo_ ? Reviewer::kUndo : action;
      const Purpose purpose{
          .needs_files = !undo_,
          .with_ignored = reviewer_.ignored,
          .changes_project = undo_ || (action == Reviewer::kApply && !reviewer_.dry_run)};
      return Backend()->WithFiles(name_, purpose, [&](const v1::FetchedSession& fetched) {
        return reviewer_.Run(options_, chosen, name_, fetched);
      });
    });
    command.add_flag("--all", reviewer_.all, "From the session's start, not its latest apply");
    command.add_flag("--ignored", reviewer_.ignored, "Also the files that git ignores");
    command.add_option("--policy", options_.scope.policy_file,
                       "Instead of ~/.agentjail/policy.yaml");
    return command;
  }

  void AddReview() {
    CLI::App& diff = Reviewing("diff", "What it changed", Reviewer::kDiff);
    diff.add_flag("--stat", reviewer_.stat, "Only list the files");
    diff.add_flag("--raw", reviewer_.raw, "The exact patch, for git apply; never to a terminal")
        ->excludes("--stat");
    CLI::App& apply =
        Reviewing("apply", "Merge its files and commits into the project", Reviewer::kApply);
    apply.add_flag("--undo", undo_, "Take back the latest apply");
    apply.add_flag("-n,--dry-run", reviewer_.dry_run, "Only say what would happen");
    apply
        .add_option("--conflicts", reviewer_.conflicts,
                    "stop: change nothing; skip: leave those files; markers: mark them up")
        ->check(CLI::IsMember({"stop", "skip", "markers"}));
    apply.add_flag("-y,--yes")->group("");
  }

  // What the launcher runs for --cloud.
  void AddLaunch() {
    CLI::App& launch = Command("launch", "", [this] {
      for (const std::string& text : settings_) {
        const std::vector<std::string_view> parts = Split(text, ',');
        if (parts.size() != 3) return tree_.Usage("--setting takes FLAG,KEY,VALUE");
        v1::FlagSetting& setting = launch_.settings.emplace_back();
        setting.set_flag(std::string(parts[0]));
        setting.set_key(std::string(parts[1]));
        setting.set_value(std::string(parts[2]));
      }
      if (launch_.argv.empty()) return tree_.Usage("no command given");
      return Backend()->Launch(launch_);
    });
    launch.group("");
    launch.add_option("--session", launch_.name)->check(SessionNameCheck);
    launch.add_option("--agent", launch_.agent);
    launch.add_option("--policy", options_.scope.policy_file);
    launch.add_option("--setting", settings_)->allow_extra_args(false);
    launch.add_flag("--detach", launch_.detach);
    launch.add_flag("--yes", launch_.yes);
    tree_.EndWithShellCommand(launch, launch_.argv);
  }

  CommandTree& tree_;
  Options& options_;
  CLI::App& group_;
  std::string name_;
  SessionLaunch launch_;
  std::vector<std::string> settings_;
  Reviewer reviewer_;
  bool cloud_ = false;
  bool follow_ = false;
  bool undo_ = false;
};

}  // namespace

void AddSessionCommands(CommandTree& tree, Options& options) {
  std::make_shared<SessionCommands>(tree, options)->Add();
}

}  // namespace agentjail::ctl
