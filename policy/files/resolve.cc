#include "policy/files/resolve.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "policy/files/built_in.h"
#include "policy/files/git_paths.h"
#include "policy/files/macos_paths.h"
#include "policy/files/new_repositories.h"
#include "policy/files/own_paths.h"
#include "policy/files/policy_paths.h"
#include "policy/files/sensitive_names.h"

namespace agentjail {
namespace {

// Each takes mounts, and so time at every launch.
constexpr size_t kMaxSensitiveFiles = 500;
constexpr size_t kMaxNestedRepositories = 100;

void AddTemporary(RuleBuilder& rules) {
  const bool is_private = rules.spec().policy->file.private_tmp;
  if (ConfinedInPlace(rules.spec().tier)) {
    AddOwnDirectory(rules, "tmp");
    AddInsideDirectory(rules);
    if (is_private) return;
  }
  rules.Add({.path = "/tmp",
             .access = Access::kWrite,
             .path_class = PathClass::kTemporary,
             .backing = is_private ? Backing::kEmpty : Backing::kHost});
}

// People do keep projects in a few places among the system's directories.
bool BelongsToSystem(std::string_view directory) {
  for (const std::string_view place : {"/opt", "/usr/src", "/usr/local/src", "/dev/shm"}) {
    if (Contains(place, ParentOf(directory))) return false;
  }
  return IsSystemPath(directory) || directory == "/var" || directory == "/run";
}

// Returns whether anything was made writable.
bool AddProject(RuleBuilder& rules) {
  Spec& spec = rules.spec();
  const bool in_home = IsHomeDirectory(rules.host(), spec.project, spec.home);
  if (in_home || Contains(spec.project, spec.home) || Contains(spec.project, "/home") ||
      BelongsToSystem(spec.project) || (spec.macos && IsMacosSystemDirectory(spec.project))) {
    spec.notices.push_back((spec.project == spec.home ? "launched in HOME, which" : spec.project) +
                           " is no project, so it is not writable; start in a project's folder, or "
                           "grant a folder with: agentjailctl allow write FOLDER");
    return false;
  }
  rules.Grant(spec.project, Access::kWrite, PathClass::kProject);
  if (const auto repository = ReadGitLayout(rules.host(), spec.project)) {
    if (!Contains(spec.project, repository->common_directory)) {
      rules.Grant(repository->common_directory, Access::kWrite, PathClass::kProject);
    }
  }
  return true;
}

// A project inside a directory of secrets, such as ~/.ssh, does not open it.
void WithdrawProjectFromSecrets(Spec& spec) {
  const PathRule around = spec.files.Governing(ParentOf(spec.project));
  if (around.path_class == PathClass::kSecret && !around.holds_tools) {
    spec.files.EraseBeneath(
        around.path, [](const PathRule& rule) { return rule.path_class == PathClass::kProject; });
  }
}

void AddRequested(RuleBuilder& rules) {
  Spec& spec = rules.spec();
  for (const PathRule& requested : spec.requested_paths) {
    if (requested.backing != Backing::kOtherPath) continue;
    // The private copy hides what these protect.
    spec.files.EraseBeneath(ResolvePath(rules.host(), requested.path).path,
                            [](const PathRule& rule) { return rule.access == Access::kNone; });
  }
  for (const PathRule& requested : spec.requested_paths) {
    const bool is_stand_in = requested.backing == Backing::kOtherPath &&
                             requested.path_class == PathClass::kAgentSettings;
    if (!is_stand_in || rules.host().Stat(requested.path).kind != NodeKind::kSymlink) {
      rules.Add(requested);
      continue;
    }
    // It takes the place of the link, whose target may be a file of the project.
    rules.Add(requested, {requested.path, rules.host().Stat(requested.content).kind});
  }
}

void ProtectProjectContent(RuleBuilder& rules, GitGuard& git) {
  Spec& spec = rules.spec();
  if (const auto repository = ReadGitLayout(rules.host(), spec.project)) git.Protect(*repository);

  const NameMatches found = rules.host().Find(ProjectSearch(spec));
  if (found.complete) spec.repositories.emplace();
  size_t files = 0;
  size_t repositories = 0;
  for (const std::string& path : found.paths) {
    const std::string directory(ParentOf(path));
    if (spec.repositories && BaseName(path) == ".git") spec.repositories->insert(path);
    if (spec.files.Governing(path).access != Access::kWrite) continue;
    if (BaseName(path) != ".git") {
      if (!IsSensitiveName(BaseName(path))) continue;
      const ResolvedPath file = ResolvePath(rules.host(), path);
      if (file.kind == NodeKind::kFile && ++files <= kMaxSensitiveFiles) {
        rules.Protect(path, PathClass::kSensitiveName);
      }
    } else if (directory != spec.project && ++repositories <= kMaxNestedRepositories) {
      if (rules.host().Stat(path).kind == NodeKind::kFile) {
        rules.Protect(path, PathClass::kTrigger);
      } else if (const auto nested = ReadGitLayout(rules.host(), directory)) {
        git.Protect(*nested);
      }
    }
  }
  if (spec.macos) ExemptTrackedNames(rules, found.paths);
  if (!found.complete || files > kMaxSensitiveFiles || repositories > kMaxNestedRepositories) {
    spec.notices.push_back(
        "the search of " + AbbreviateHome(spec.project, spec.home) +
        " reached its bound, so some deep .env files, keys or nested repositories stay writable; "
        "start in a smaller directory, or list them under file.extra_deny");
  }
}

// A launch in HOME has no project, but the folders that were granted to it may hold some.
bool HasGrantInHome(const Spec& spec) {
  return spec.project == spec.home && std::ranges::any_of(spec.files.all(), [&](const auto& entry) {
           const PathRule& rule = entry.second;
           return rule.path_class == PathClass::kPolicy && rule.access == Access::kWrite &&
                  rule.kind == NodeKind::kDirectory && Contains(spec.home, rule.path);
         });
}

void RequireReadableDirectory(const Spec& spec) {
  const PathRule& rule = spec.files.Governing(spec.directory);
  if (rule.access != Access::kNone || rule.path_class == PathClass::kOutside) return;
  const std::string cause = rule.path_class == PathClass::kPolicy
                                ? "is denied by " + rule.source
                                : "holds secrets or agentjail's own state";
  throw UserError("cannot start in " + AbbreviateHome(spec.directory, spec.home) + ": " +
                  AbbreviateHome(rule.path, spec.home) + " " + cause +
                  "; start in another directory");
}

}  // namespace

bool IsHomeDirectory(const Host& host, const std::string& directory, const std::string& home) {
  if (directory == home) return true;
  const std::string_view parent = ParentOf(directory);
  if (parent != "/home" && parent != "/Users" && directory != "/root") return false;
  // Containers also keep projects in such places.
  constexpr std::string_view kSigns[] = {".ssh", ".profile", ".bashrc", ".zshrc"};
  return std::ranges::any_of(kSigns, [&](std::string_view name) {
    return host.Stat(JoinPath(directory, name)).kind != NodeKind::kAbsent;
  });
}

std::string FindProject(const Host& host, const std::string& directory, const std::string& home) {
  const uint32_t owner = host.Stat(directory).owner;
  for (std::string candidate = directory; !Contains(candidate, home);
       candidate = std::string(ParentOf(candidate))) {
    // Anyone, a sandbox included, can leave a .git in a directory such as /tmp.
    constexpr uint32_t kSticky = 01000;
    const Node node = host.Stat(candidate);
    if (node.owner != owner || (node.mode & kSticky) != 0) break;
    if (IsHomeDirectory(host, candidate, home)) break;
    if (host.Stat(JoinPath(candidate, ".git")).kind != NodeKind::kAbsent) return candidate;
  }
  return directory;
}

void ResolveFiles(Spec& spec, const Host& host) {
  RuleBuilder rules(spec, host);
  AddSystemPaths(rules);
  AddRuntimePaths(rules);
  AddTemporary(rules);
  if (spec.home != "/") rules.Grant(spec.home, Access::kRead, PathClass::kHome);
  const bool has_project = AddProject(rules);
  if (spec.macos) AddMacosUserPaths(rules);
  HideConfigDirectory(rules);
  HideSecrets(rules);
  WithdrawProjectFromSecrets(spec);
  AddCaches(rules);
  RevealToolchains(rules);
  AddSshConfigCopies(rules);
  GitGuard git(rules);
  AddRequested(rules);
  for (const std::string_view variable : {"HOME", "PWD"}) {
    rules.KeepLinks(ResolvePath(host, Lookup(spec.launch_environment, variable)));
  }

  AddPolicyGrants(rules);
  ProtectHomeTriggers(rules);
  if (has_project || HasGrantInHome(spec)) {
    ProtectProjectTriggers(rules);
    ProtectProjectContent(rules, git);
  }
  AddPolicyDenials(rules);
  ProtectSelf(rules);
  AddManagedFloor(rules);
  rules.ApplyLimits();
  HideHostSockets(rules);
  if (!spec.id.empty() && spec.tier != Tier::kNone) RequireReadableDirectory(spec);
}

}  // namespace agentjail
