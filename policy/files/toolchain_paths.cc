#include "base/path.h"
#include "base/text.h"
#include "policy/files/built_in.h"

namespace agentjail {
namespace {

// What the programs in `directory` need: their libraries usually sit beside it.
std::string_view InstallTree(std::string_view directory, std::string_view home) {
  constexpr std::string_view kModules = "/node_modules";
  if (const size_t modules = directory.find(kModules); modules != std::string_view::npos) {
    return directory.substr(0, directory.find('/', modules + 1));
  }
  const std::string_view name = BaseName(directory);
  const std::string_view parent = ParentOf(directory);
  if (name != "bin" && name != "sbin" && name != "shims") return directory;
  const bool someones_home = parent == "/root" || ParentOf(parent) == "/home";
  return someones_home || Contains(parent, home) ? directory : parent;
}

void RevealTree(RuleBuilder& rules, std::string_view directory) {
  const Spec& spec = rules.spec();
  if (IsSystemPath(directory) && ResolvePath(rules.host(), directory).links.empty()) return;
  const std::string tree(InstallTree(directory, spec.home));
  rules.Reveal(tree, PathClass::kToolchain);
  rules.Reveal(std::string(directory), PathClass::kToolchain);
  if (BaseName(tree) != ".cargo" && tree != rules.FromVariable("CARGO_HOME", ".cargo")) return;

  // Cargo's programs are stubs for rustup's, and its token lies beside them.
  const bool moved = !Lookup(spec.launch_environment, "RUSTUP_HOME").empty();
  rules.Reveal(moved ? rules.FromVariable("RUSTUP_HOME", "") : JoinPath(ParentOf(tree), ".rustup"),
               PathClass::kToolchain);
  for (const std::string_view name : {"credentials", "credentials.toml"}) {
    rules.Add({.path = JoinPath(tree, name), .path_class = PathClass::kSecret});
  }
}

}  // namespace

void RevealToolchains(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  for (const std::string_view entry : Split(Lookup(spec.launch_environment, "PATH"), ':')) {
    if (entry.starts_with('/')) RevealTree(rules, NormalizePath(entry));
  }
  for (const std::string_view variable : {"JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT",
                                          "NVM_DIR", "PLAYWRIGHT_BROWSERS_PATH"}) {
    const std::string_view value = Lookup(spec.launch_environment, variable);
    if (value.starts_with('/')) rules.Reveal(std::string(value), PathClass::kToolchain);
  }
  RevealTree(rules, spec.program_directory);

  // permish's flags must say all that a command gets, so naming a program opens nothing.
  if (!spec.permissions.empty() && !spec.argv.empty() &&
      spec.argv[0].find('/') != std::string::npos)
    return;

  // A link in the project could lead anywhere, and would open the tree around its target.
  const ResolvedPath program = ResolvePath(rules.host(), spec.program);
  if (program.kind != NodeKind::kFile || rules.PassesWritableLink(program)) return;
  RevealTree(rules, ParentOf(program.path));
  rules.Reveal(spec.program, PathClass::kToolchain);
}

}  // namespace agentjail
