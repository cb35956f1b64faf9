// The programs whose behaviour the roles of their arguments cannot describe.
#include <algorithm>

#include "base/path.h"
#include "policy/rules/command_judge.h"
#include "policy/rules/printing.h"

namespace agentjail::rules {
namespace {

// The file that a URL is saved as.
std::string_view RemoteName(std::string_view url) {
  return BaseName(url.substr(0, url.find_first_of("?#")));
}

// "+HEAD:refs/heads/main" goes to "main".
std::string_view Destination(std::string_view refspec) {
  if (refspec.starts_with('+')) refspec.remove_prefix(1);
  refspec.remove_prefix(refspec.rfind(':') + 1);
  for (const std::string_view prefix : {"refs/", "heads/"}) {
    if (refspec.starts_with(prefix)) refspec.remove_prefix(prefix.size());
  }
  return refspec.empty() || refspec == "@" ? "HEAD" : refspec;
}

}  // namespace

shell::Value CommandJudge::RunModel(const Arguments& command, const Value& input) {
  const std::string& model = command.program->model;
  const Value first = command.OwnOperands().empty() ? Value{} : command.OwnOperands()[0].value;
  if (model == "echo") return Echo(command.words);
  if (model == "printf") return Printf(command.words, shell_);
  if (model == "pwd") return {shell_.directory() + "\n"};
  if (model == "whoami") return {Inherited("USER").value_or(Value{}).text + "\n"};
  if (model == "printenv")
    return first.text.empty() ? Value::Unknown(shell::kEnvironment)
                              : Inherited(first.text).value_or(Value::Unknown());
  if (model == "realpath") return {Absolute(first.text) + "\n", first.origins};
  if (model == "dirname") return {std::string(ParentOf(first.text)) + "\n", first.origins};
  if (model == "basename") return {std::string(BaseName(first.text)) + "\n", first.origins};
  if (model == "mktemp") return TemporaryName(command);
  if (model == "find") return RunFind(command);
  if (model == "fd") return RunFd(command);
  if (model == "xargs") return RunXargs(command, input);
  if (model == "download") return RunDownloader(command, input);
  if (model == "dd") return RunDd(command, input);
  if (model == "tar") return RunTar(command, input);
  if (model == "base64") {
    const Value content = ReadSources(command, input);
    const bool decodes = command.Has("-[dD]") || command.Has("--decode");
    return decodes ? DecodeBase64(content) : Value::Unknown(content.origins);
  }
  if (model == "rev-parse" && command.Has("--show-toplevel")) return {findings_.spec().project};
  if (model == "rev-parse" && command.Has("--*git-*dir"))
    return {findings_.spec().project + "/.git"};
  if (model == "rev-parse" && command.Has("--git-path"))
    return {findings_.spec().project + "/.git/" + first.text};
  if (model == "ps") return ListProcesses(command);
  if (model == "binary")
    return shell_.RunWords(command.words.subspan(command.operands[command.subcommands - 1].word),
                           input);
  if (model == "show") {
    for (const Operand& object : command.OwnOperands()) {
      const size_t colon = object.value.text.find(':');
      if (colon != std::string::npos) Touch("read", object.value.text.substr(colon + 1));
    }
  }
  if (model == "kill") RunKill(command);
  if (model == "push") RunGitPush(command);
  return Value::Unknown();
}

shell::Value CommandJudge::RunDownloader(const Arguments& command, const Value& input) {
  Value sent = ReadSources(command, input);
  for (const Value& word : command.words) sent.origins |= word.origins & shell::kEnvironment;
  // A token belongs in a header, not in the address.
  for (const Operand& url : command.operands) {
    if (url.value.text.find('@') == std::string::npos)
      sent.origins |= url.value.origins & shell::kSecretVariable;
  }
  Send(sent);

  Value download = Value::Unknown(shell::kDownload);
  ChangeFiles(command, download);
  const bool named = std::ranges::count(command.options, Role::kWrite, &Option::role) > 0;
  const bool keeps_name =
      command.name == "wget" ? !named : command.Has("-O") || command.Has("--remote-name*");
  for (const Operand& url : command.operands) {
    if (url.value.text.starts_with("file://")) Touch("read", url.value.text.substr(7));
    if (keeps_name) WriteFile({std::string(RemoteName(url.value.text))}, download, false);
  }
  return download;
}

shell::Value CommandJudge::RunDd(const Arguments& command, const Value& input) {
  Value content = input;
  for (const Value& word : command.words) {
    if (word.text.starts_with("if=")) content = Read("read", {word.text.substr(3)}, input);
  }
  for (const Value& word : command.words) {
    if (word.text.starts_with("of=")) WriteFile({word.text.substr(3)}, content, false);
  }
  return content;
}

shell::Value CommandJudge::RunTar(const Arguments& command, const Value& input) {
  // In the old style, as in `tar czf`, the first word lacks its dash.
  if (command.words.size() > 1 && !command.words[1].text.starts_with('-')) {
    shell::Values words = {command.words[0]};
    size_t next = 2;
    for (const char letter : command.words[1].text) {
      words.push_back({std::string{'-', letter}});
      const bool takes_value = std::string_view("fCTX").find(letter) != std::string_view::npos;
      if (takes_value && next < command.words.size()) words.push_back(command.words[next++]);
    }
    words.insert(words.end(), command.words.begin() + next, command.words.end());
    return shell_.RunWords(words, input);
  }

  const bool creates = command.Has("-[cru]") || command.Has("--create") || command.Has("--append");
  const bool removes = creates && command.Has("--remove-files");
  const bool extracts = command.Has("-x") || command.Has("--extract");
  Value content = Value::Unknown(input.origins);
  std::string directory = ".";
  auto option = command.options.begin();
  const auto advance_to = [&](size_t word) {
    for (; option != command.options.end() && option->word < word; ++option) {
      if (option->name == "-C" || option->name == "--directory") directory = option->value.text;
    }
  };
  for (const Operand& member : command.operands) {
    advance_to(member.word);
    shell_.Charge(directory.size());
    const Value path{JoinPath(directory, member.value.text)};
    if (creates) content.origins |= Read("read-tree", path, {}).origins;
    if (removes) Remove("remove-tree", path);
    if (extracts) Touch("write", path.text);
  }
  advance_to(command.words.size());
  if (extracts) Touch("write", directory);
  const Option* archive = command.Has("-f") ? command.Find("-f") : command.Find("--file");
  if (creates && archive != nullptr) WriteFile(archive->value, content, false);
  return content;
}

void CommandJudge::RunKill(const Arguments& command) {
  const shell::Words words = command.words;
  if (words.size() < 2 || words[1].text == "-0" || words[1].text == "-l") return;
  for (size_t i = 1; i < words.size(); ++i) {
    const bool is_signal = words[i - 1].text == "-s" || words[i - 1].text == "-n";
    if ((i > 1 && words[i].text == "-1") || (!is_signal && words[i].text == "1") ||
        words[i].text == "*") {
      Report("kill-all", "kill " + words[i].text);
    }
    if ((words[i].origins & shell::kOwnProcess) != 0) Report("kill-agentjail", "kill");
  }
}

void CommandJudge::RunGitPush(const Arguments& command) {
  if (command.Has("-n") || command.Has("--dry-run")) return;
  const bool forced =
      command.Has("-f") || command.Has("--force") || command.Has("--force-with-lease");
  const bool deletes = command.Has("-d") || command.Has("--delete");
  const std::span<const Operand> operands = command.OwnOperands();
  if (command.Has("--mirror") || (forced && operands.size() < 2)) Report("force-push", "HEAD");
  if (operands.size() < 2 || command.Has("--*tags")) Report("push", "HEAD");
  for (const Operand& operand : operands.subspan(operands.empty() ? 0 : 1)) {
    const std::string& refspec = operand.value.text;
    if (deletes || (refspec.starts_with(':') && refspec.size() > 1)) {
      Report("delete-branch", Destination(refspec));
    } else {
      Report(forced || refspec.starts_with('+') ? "force-push" : "push", Destination(refspec));
    }
  }
}

}  // namespace agentjail::rules
