#include "client/ctl/completion/complete.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "client/ctl/completion/help_text.h"
#include "client/ctl/install_parts.h"
#include "client/ctl/terminal.h"

namespace agentjail::ctl {
namespace {

constexpr size_t kMaxCompletedBytes = 1 << 20;
constexpr std::string_view kLauncherRoles[] = {"agentjail-hook", "agentjail-netproxy",
                                               "agentjail-shield", "permish"};

const CLI::App* SubcommandOf(const CLI::App& parent, const std::string& name) {
  const auto found =
      parent.get_subcommands([&](const CLI::App* each) { return each->check_name(name); });
  return found.empty() ? nullptr : found.front();
}

bool NamesAgent(std::string_view word) {
  return std::ranges::count(install::AgentNames(), word) > 0;
}

class Completer {
 public:
  Completer(const CLI::App& root, std::vector<std::string> words)
      : root_(root), words_(std::move(words)), last_(words_.size() - 1) {}

  void Run() {
    const std::string program(BaseName(words_[0]));
    if (program == "agentjailctl") return CompleteTree();
    if (program == "agentjail") return CompleteLauncher();
    if (std::ranges::count(kLauncherRoles, program) == 0) return;
    CompleteFlags(AskLauncherForHelp({program}), 1,
                  program == "permish" || program == "agentjail-shield");
  }

 private:
  void Offer(const std::string& word, const std::string& description = "") {
    if (!word.starts_with(words_[last_]) || !offered_.insert(word).second) return;
    PrintRaw(word + "\t" + Printable(description) + "\n");
  }

  // `kind` is the name of a flag or argument, then what it takes.
  void OfferValues(const std::string& kind) {
    const auto has = [&](const char* part) { return kind.find(part) != std::string::npos; };
    if (const size_t open = kind.find('{'); open != std::string::npos) {
      const std::string choices = kind.substr(open + 1, kind.find('}') - open - 1);
      for (const std::string_view choice : Split(choices, ',')) Offer(std::string(choice));
    } else if (has("agent") || has("--for ")) {
      for (const std::string_view agent : install::AgentNames()) Offer(std::string(agent));
      if (!has("--agent")) Offer("vscode");
    } else if (has("PATH") || has("FILE") || has("DIR") || has("--policy") || has("--read") ||
               has("--write")) {
      PrintRaw(":files\n");
    }
  }

  void OfferValues(const CLI::Option& option) {
    OfferValues(option.get_name() + " " + option.get_type_name());
  }

  void OfferSubcommands(const CLI::App& command) {
    for (const CLI::App* each : command.get_subcommands({})) {
      if (!each->get_group().empty()) Offer(each->get_name(), each->get_description());
    }
  }

  // Makes `--flag=val` two words, the second of which is being completed.
  void SplitJoinedValue() {
    const size_t equals = words_[last_].find('=');
    if (!words_[last_].starts_with("--") || equals == std::string::npos) return;
    words_.push_back(words_[last_].substr(equals + 1));
    words_[last_++].resize(equals);
  }

  void CompleteTree() {
    SplitJoinedValue();
    const CLI::App* command = &root_;
    size_t arguments = 0;
    for (size_t at = 1; at < last_; ++at) {
      if (words_[at].starts_with('-')) {
        const CLI::Option* flag = command->get_option_no_throw(words_[at]);
        if (flag != nullptr && flag->get_expected_min() > 0 && ++at == last_) {
          return OfferValues(*flag);
        }
      } else if (const CLI::App* next = SubcommandOf(*command, words_[at]);
                 next && arguments == 0) {
        command = next;
      } else if (words_[at] != "help" || at != 1) {
        ++arguments;
      }
    }
    if (words_[last_].starts_with('-')) {
      for (const CLI::Option* option : command->get_options()) {
        if (option->get_group().empty()) continue;
        for (const std::string& name : option->get_lnames()) {
          Offer("--" + name, option->get_description());
        }
      }
      return;
    }
    if (arguments == 0) OfferSubcommands(*command);
    const auto places =
        command->get_options([](const CLI::Option* each) { return each->get_positional(); });
    if (arguments < places.size()) return OfferValues(*places[arguments]);
    if (!places.empty() && places.back()->get_expected_max() > 1) OfferValues(*places.back());
  }

  // The flags start at word `first`, and a command may follow them.
  void CompleteFlags(const HelpText& help, size_t first, bool runs_command) {
    SplitJoinedValue();
    for (size_t at = first; at < last_; ++at) {
      if (words_[at] == "--" || !words_[at].starts_with('-')) {
        const size_t start = words_[at] == "--" ? at + 1 : at;
        return PrintRaw(runs_command ? ":command " + std::to_string(start) + "\n" : ":files\n");
      }
      const auto flag = std::ranges::find(help.flags, words_[at], &HelpEntry::name);
      if (flag != help.flags.end() && !flag->value.empty() && ++at == last_) {
        return OfferValues(flag->name + " " + flag->value);
      }
    }
    if (runs_command && !words_[last_].empty() && !words_[last_].starts_with('-')) {
      return PrintRaw(":command " + std::to_string(last_) + "\n");
    }
    for (const HelpEntry& flag : help.flags) Offer(flag.name, flag.description);
  }

  void CompleteLauncher() {
    const std::string command = words_[1];
    if (last_ == 1) {
      OfferSubcommands(root_);
      for (const HelpEntry& each : AskLauncherForHelp({"agentjail"}).commands) {
        Offer(each.name,
              NamesAgent(each.name) ? "Start this agent in the sandbox" : each.description);
      }
    } else if (command == "run" || NamesAgent(command)) {
      CompleteFlags(AskLauncherForHelp({"agentjail", "run"}), 2, command == "run");
    } else if (command == "bypass") {
      CompleteFlags(AskLauncherForHelp({"agentjail", "bypass"}), 2, true);
    } else if (SubcommandOf(root_, command) != nullptr) {
      CompleteTree();
    }
  }

  const CLI::App& root_;
  std::vector<std::string> words_;
  size_t last_;  // The word being completed.
  std::set<std::string> offered_;
};

}  // namespace

int Complete(const CLI::App& agentjailctl) {
  const std::string input = ReadAll(STDIN_FILENO, kMaxCompletedBytes, "the command line");
  const std::vector<std::string_view> words = Split(input, '\0');
  if (words.size() > 2) Completer(agentjailctl, {words.begin(), words.end() - 1}).Run();
  return 0;
}

}  // namespace agentjail::ctl
