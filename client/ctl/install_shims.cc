#include <unistd.h>

#include <vector>

#include "base/files.h"
#include "base/hook_files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/install_parts.h"

namespace agentjail::install {
namespace {

struct Shim {
  std::string_view agent;
  std::string_view updates;  // A shell pattern for the subcommands that run outside.
};

// Gemini CLI has no such subcommand: it would take "update" for a prompt.
constexpr Shim kShims[] = {
    {"claude", "update | upgrade"}, {"codex", "update"}, {"copilot", "update"}, {"gemini", ""}};

constexpr std::string_view kLineMark = " # agentjail shims";

constexpr std::string_view kLeavePath = R"(others=
set -f
IFS=:
for directory in $PATH; do
  [ "$directory" -ef "${0%/*}" ] || others=${others:+$others:}$directory
done
PATH=$others
)";

std::string ShimDirectory() { return JoinPath(StateDirectory(HomeDirectory()), kShimDirectory); }

std::string ShimScript(const Shim& shim) {
  const std::string agent(shim.agent);
  std::string script = "#!/bin/sh\n# Made by `agentjailctl install --shims`.\n";
  script += kLeavePath;
  if (!shim.updates.empty()) {
    script +=
        "case ${1-} in " + std::string(shim.updates) + ") exec " + agent + " \"$@\" ;; esac\n";
  }
  const std::string program = ShellQuote(JoinPath(ProgramDirectory(), "agentjail"));
  return script + "exec " + program + " run -- " + agent + " \"$@\"\n";
}

FileChange PathChange(const std::string& path) {
  const std::string directory = "\"$HOME/.agentjail/" + std::string(kShimDirectory);
  const std::string line = (path.ends_with(".fish") ? "set -gx PATH " + directory + "\" $PATH"
                                                    : "export PATH=" + directory + ":$PATH\"") +
                           std::string(kLineMark) + "\n";
  const auto apply = [line](std::string& text) {
    if (text.find(kLineMark) != std::string::npos) return;
    text += (text.empty() || text.ends_with('\n') ? "" : "\n") + line;
  };
  const auto undo = [](std::string& text) {
    for (size_t mark = 0; (mark = text.find(kLineMark)) != std::string::npos;) {
      const size_t start = text.rfind('\n', mark) + 1;
      text.erase(start, std::min(text.find('\n', mark), text.size()) + 1 - start);
    }
  };
  return {path, "the shims' place on PATH", apply, undo};
}

std::vector<std::string> StartupFiles() {
  const std::string home = HomeDirectory();
  return {JoinPath(home, ".profile"), JoinPath(home, ".bash_profile"), JoinPath(home, ".bashrc"),
          NormalizePath(JoinPath(DirectoryFrom("ZDOTDIR", "."), ".zshrc")),
          JoinPath(DirectoryFrom("XDG_CONFIG_HOME", ".config"), "fish/config.fish")};
}

}  // namespace

void InstallShims() {
  const std::string directory = ShimDirectory();
  MakeDirectories(directory);
  for (const Shim& shim : kShims) {
    WriteFileAtomically(JoinPath(directory, shim.agent), ShimScript(shim), 0755);
  }
  Say("Installed shims for claude, codex, copilot and gemini in " + directory);

  std::vector<std::string> files = StartupFiles();
  std::erase_if(files, [](const std::string& file) { return access(file.c_str(), F_OK) != 0; });
  if (files.empty()) files.push_back(StartupFiles().front());
  for (const std::string& file : files) Apply(PathChange(file));
  Say("Open a new terminal, or run: export PATH=" + ShellQuote(directory) + ":\"$PATH\"");
}

bool UninstallShims() {
  bool removed = false;
  for (const Shim& shim : kShims) {
    removed |= unlink(JoinPath(ShimDirectory(), shim.agent).c_str()) == 0;
  }
  rmdir(ShimDirectory().c_str());
  if (removed) Say("Removed the shims from " + ShimDirectory());
  for (const std::string& file : StartupFiles()) removed |= Undo(PathChange(file));
  return removed;
}

}  // namespace agentjail::install
