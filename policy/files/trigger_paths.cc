#include "base/path.h"
#include "policy/files/built_in.h"

namespace agentjail {
namespace {

// HOME is read-only, so these matter when a link leads from one into the project, or the policy
// makes HOME writable.
constexpr std::string_view kHomeTriggers[] = {".profile",
                                              ".bashrc",
                                              ".bash_profile",
                                              ".bash_login",
                                              ".bash_logout",
                                              ".bash_aliases",
                                              ".zshrc",
                                              ".zshenv",
                                              ".zprofile",
                                              ".zlogin",
                                              ".zlogout",
                                              ".cshrc",
                                              ".tcshrc",
                                              ".kshrc",
                                              ".inputrc",
                                              ".xprofile",
                                              ".xinitrc",
                                              ".xsession",
                                              ".pam_environment",
                                              ".tmux.conf",
                                              ".vimrc",
                                              ".local/bin",
                                              ".config/fish",
                                              ".config/systemd",
                                              ".config/autostart",
                                              ".config/environment.d"};

constexpr std::string_view kProjectAgentSettings[] = {
    ".claude",          ".codex",           ".cursor",
    ".gemini",          ".mcp.json",        ".github/hooks",
    ".github/copilot",  ".github/mcp.json", ".github/extensions",
    ".github/lsp.json", ".vscode/mcp.json"};

constexpr std::string_view kEditorTasks[] = {".vscode/tasks.json", ".vscode/launch.json",
                                             ".zed/tasks.json"};

// A link must not make the whole project read-only.
void ProtectPart(RuleBuilder& rules, const std::string& path, PathClass path_class) {
  const ResolvedPath resolved = ResolvePath(rules.host(), path);
  if (Contains(resolved.path, rules.spec().project) && !resolved.links.empty()) return;
  rules.Add({.access = Access::kRead, .path_class = path_class, .limit_only = true}, resolved);
}

}  // namespace

void ProtectHomeTriggers(RuleBuilder& rules) {
  for (const std::string_view name : kHomeTriggers) {
    ProtectPart(rules, rules.InHome(name), PathClass::kTrigger);
  }
}

std::vector<std::string_view> ProjectTriggerNames() {
  std::vector<std::string_view> names = {".agentjail"};
  names.insert(names.end(), std::begin(kProjectAgentSettings), std::end(kProjectAgentSettings));
  names.insert(names.end(), std::begin(kEditorTasks), std::end(kEditorTasks));
  return names;
}

void ProtectProjectTriggers(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  // Agents and editors read these from where they start, as well as from the project's root.
  for (std::string_view directory = spec.directory; Contains(spec.project, directory);
       directory = ParentOf(directory)) {
    if (Contains(directory, spec.home)) break;
    for (const std::string_view name : kProjectAgentSettings) {
      ProtectPart(rules, JoinPath(directory, name), PathClass::kAgentSettings);
    }
    for (const std::string_view name : kEditorTasks) {
      ProtectPart(rules, JoinPath(directory, name), PathClass::kTrigger);
    }
    ProtectPart(rules, JoinPath(directory, ".agentjail"), PathClass::kSelf);
  }
}

}  // namespace agentjail
