#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/state.h"
#include "base/system.h"
#include "client/ctl/install_parts.h"

namespace agentjail::install {
namespace {

constexpr char kAutoApproveKey[] = "chat.tools.terminal.autoApprove";

// The whole line: permish, harmless flags, `--`, then only words and quoted text in which no shell
// finds a second command, a substitution or a redirection.
constexpr char kSafeLine[] = R"re(/^permish(?: --(?:read-any|write|quiet))* -- )re"
                             R"re((?:[^;&|<>(){}`$\\'"#\r\n]|'[^'\\\r\n]*'|"[^"`$\\!\r\n]*")+$/)re";

constexpr std::string_view kInstructions = R"(---
applyTo: "**"
description: Run terminal commands through permish (added by agentjail)
---
Start every terminal command with `permish`, and declare the least access that it needs:

| The command | Write |
|---|---|
| only reads the workspace | `permish -- COMMAND` |
| reads elsewhere too | `permish --read-any -- COMMAND` |
| changes files in the workspace | `permish --write -- COMMAND` |
| commits, or otherwise changes `.git` | `permish --write-git -- COMMAND` |
| uses the network | add `--net` |
| writes one place outside the workspace | add `--write-path PATH` |

The first three run without a prompt if nothing else is on the line. Put pipes, redirections and
`&&` inside the sandbox: `permish --write -- sh -c 'make && make test > log'`.

"Read-only file system", "Permission denied", "Operation not permitted" and "Network is unreachable"
mean that the command needs more than you declared. Say why, and run it again with that one flag
added. Use `--write-any` and `--full` only if the user asks.
)";

// The settings directories of the editors that have been run.
std::vector<std::string> EditorDirectories() {
  const std::string config = ThisSystem() == System::kMacos
                                 ? JoinPath(HomeDirectory(), "Library/Application Support")
                                 : DirectoryFrom("XDG_CONFIG_HOME", ".config");
  std::vector<std::string> directories = {
      JoinPath(config, "Code/User"), JoinPath(config, "Code - Insiders/User"),
      JoinPath(config, "Code - OSS/User"), JoinPath(config, "VSCodium/User"),
      JoinPath(HomeDirectory(), ".vscode-server/data/Machine")};
  std::erase_if(directories, [](const auto& path) { return access(path.c_str(), F_OK) != 0; });
  return directories;
}

FileChange PatternChange(const std::string& directory) {
  const auto apply = [](std::string& text) {
    if (MemberAt(ParseJsonSettings(text, ""), {kAutoApproveKey, kSafeLine}).is_null()) {
      SetJsonMember(text, {kAutoApproveKey, kSafeLine}, true);
    }
  };
  const auto undo = [](std::string& text) {
    const nlohmann::json patterns = MemberAt(ParseJsonSettings(text, ""), {kAutoApproveKey});
    if (!patterns.contains(kSafeLine)) return;
    RemoveJsonMember(text, patterns.size() == 1 ? KeyPath{kAutoApproveKey}
                                                : KeyPath{kAutoApproveKey, kSafeLine});
  };
  return {JoinPath(directory, "settings.json"), "the auto-approve pattern", apply, undo};
}

FileChange InstructionsChange(const std::string& directory) {
  const auto apply = [](std::string& text) {
    if (text.find("permish") == std::string::npos) text += kInstructions;
  };
  const auto undo = [](std::string& text) {
    const size_t start = text.find(kInstructions);
    if (start != std::string::npos) text.erase(start, kInstructions.size());
  };
  return {JoinPath(directory, "prompts/permish.instructions.md"), "the agent's instructions", apply,
          undo};
}

}  // namespace

void PrintVsCode() {
  const nlohmann::json settings = {{kAutoApproveKey, {{kSafeLine, true}}}};
  WriteAll(STDOUT_FILENO,
           "For settings.json:\n\n" + settings.dump(2) +
               "\n\nFor .github/instructions/permish.instructions.md:\n\n" +
               std::string(kInstructions),
           "standard output");
}

void InstallVsCode() {
  const std::vector<std::string> directories = EditorDirectories();
  if (directories.empty()) {
    Say("Found no VS Code settings, so nothing was changed. Add these yourself.");
    return PrintVsCode();
  }
  for (const std::string& directory : directories) {
    Apply(PatternChange(directory));
    if (directory.ends_with("/User")) {
      Apply(InstructionsChange(directory));
    } else {
      Say("For the agent's instructions, see `agentjailctl install vscode --print`.");
    }
  }
}

bool UninstallVsCode() {
  bool removed = false;
  for (const std::string& directory : EditorDirectories()) {
    removed |= Undo(InstructionsChange(directory));
    removed |= Undo(PatternChange(directory));
    MakeDirectories(directory);  // It is the editor's, even when empty.
  }
  return removed;
}

}  // namespace agentjail::install
