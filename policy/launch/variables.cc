#include "policy/launch/variables.h"

#include <charconv>

#include "base/path.h"
#include "base/state.h"
#include "policy/files/git_layout.h"
#include "policy/files/glob.h"
#include "policy/files/own_paths.h"
#include "policy/launch/in_place.h"

namespace agentjail {
namespace {

void AddGitSetting(Environment& environment, const std::string& key, const std::string& value) {
  const std::string_view given = Lookup(environment, "GIT_CONFIG_COUNT");
  unsigned count = 0;
  std::from_chars(given.data(), given.data() + given.size(), count);
  environment["GIT_CONFIG_KEY_" + std::to_string(count)] = key;
  environment["GIT_CONFIG_VALUE_" + std::to_string(count)] = value;
  environment["GIT_CONFIG_COUNT"] = std::to_string(count + 1);
}

}  // namespace

void SpareGitConfig(Spec& spec, const Host& host) {
  const auto repository = ReadGitLayout(host, spec.project);
  if (!repository || spec.tier == Tier::kNone) return;
  if (repository->git_directory.find_first_of("\n\\") != std::string::npos) return;
  const std::string file = JoinPath(kInsideDirectory, "gitconfig");
  spec.requested_paths.push_back({.path = file,
                                  .access = Access::kRead,
                                  .path_class = PathClass::kSelf,
                                  .backing = Backing::kText,
                                  .content = "[branch]\n\tautoSetupMerge = false\n"});
  // For this repository alone: one that is made inside can keep its own settings.
  AddGitSetting(spec.environment,
                "includeIf.gitdir:" + EscapeGlob(repository->git_directory) + ".path", file);
}

void SetSandboxVariables(Spec& spec, const Host& host) {
  Environment& environment = spec.environment;
  if (spec.tier == Tier::kNone) {
    if (spec.enclosing.empty()) environment.erase("AGENTJAIL_SHIELDED");
    return;
  }
  if (ConfinedInPlace(spec.tier)) environment["AGENTJAIL_INSIDE"] = spec.inside_directory;
  if (!spec.permissions.empty()) {
    const bool moved = ResolvePath(host, Lookup(environment, "PWD")).path != spec.directory;
    if (moved && environment.contains("PWD")) environment["PWD"] = spec.directory;
    return;
  }
  environment["AGENTJAIL_SHIELDED"] = "1";
  environment["AGENTJAIL_SESSION"] = spec.id;

  // Chromium and Chrome do not start unless they can write there, and ~/.config is hidden.
  const std::string_view cache = Lookup(environment, "XDG_CACHE_HOME");
  environment["CHROME_CONFIG_HOME"] = JoinPath(
      cache.starts_with('/') ? std::string(cache) : JoinPath(spec.home, ".cache"), "chrome-config");

  const std::string_view given = Lookup(environment, "TMPDIR");
  const ResolvedPath temporary = ResolvePath(host, given);
  const PathRule& rule = spec.files.Governing(temporary.path);
  const bool usable = given.starts_with('/') && temporary.kind == NodeKind::kDirectory &&
                      temporary.links.empty() && rule.access == Access::kWrite &&
                      (rule.backing == Backing::kHost || rule.path == temporary.path);
  if (!usable) environment["TMPDIR"] = "/tmp";
  if (!ConfinedInPlace(spec.tier)) return;

  // Programs are built and run there, which a secret beside them would prevent. On macOS they also
  // reach their own Unix sockets only in the sandbox's directory.
  const PathRule& chosen = usable ? rule : spec.files.Governing(ResolvePath(host, "/tmp").path);
  if (spec.tier == Tier::kSeatbelt || chosen.access != Access::kWrite ||
      host.Stat(chosen.path).kind == NodeKind::kAbsent ||
      SecretAmongWritable(spec.files, chosen.path) != nullptr) {
    environment["TMPDIR"] = OwnTemporaryDirectory(spec);
    environment["CLAUDE_CODE_TMPDIR"] = environment["TMPDIR"];
  }
  if (const PathRule* secret = SecretAmongWritable(spec.files, spec.project);
      secret != nullptr && spec.tier == Tier::kLandlock) {
    spec.notices.push_back(
        "to hide " + AbbreviateHome(secret->path, spec.home) +
        " on this tier, a program made after the launch runs only from a folder that exists now "
        "and holds nothing hidden; after a first build or install, launch again");
  }
}

}  // namespace agentjail
