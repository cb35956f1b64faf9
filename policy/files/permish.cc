#include "policy/files/permish.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "policy/files/built_in.h"
#include "policy/files/git_paths.h"
#include "policy/files/own_paths.h"
#include "policy/files/policy_paths.h"
#include "policy/files/resolve.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

PathRule FlagRule(std::string path, Access access, std::string source) {
  return {.path = std::move(path),
          .access = access,
          .path_class = PathClass::kPolicy,
          .source = std::move(source),
          .layer = Layer::kFlag};
}

void AddBase(RuleBuilder& rules, const v1::Permissions& permissions) {
  const Spec& spec = rules.spec();
  if (permissions.read_any()) {
    const bool write = permissions.write_any();
    PathRule everything = FlagRule("/", write ? Access::kWrite : Access::kRead,
                                   write ? "permish --write-any" : "permish --read-any");
    everything.connect = write;
    rules.Add(everything);
    everything.path = spec.home;  // It may lie in /tmp.
    rules.Add(everything);
    return;
  }
  AddSystemPaths(rules);
  if (spec.home != "/") rules.Add({.path = spec.home});
  rules.Reveal(rules.FromVariable("XDG_CONFIG_HOME", ".config"), PathClass::kHome);
}

// Inside a sandbox, Landlock's rights on /tmp would be lost under a new mount, so the fresh
// directory lies beneath it.
void AddFreshTemporary(RuleBuilder& rules, bool nested) {
  Spec& spec = rules.spec();
  if (ConfinedInPlace(spec.tier)) {
    spec.environment["TMPDIR"] = AddOwnDirectory(rules, "tmp") + "/";
    return AddInsideDirectory(rules);
  }
  const std::string outer = NormalizePath(Lookup(spec.environment, "TMPDIR"));
  const std::string base = outer.starts_with("/tmp/permish-") ? outer : "/tmp";
  const std::string path = nested ? base + "/permish-" + spec.id : "/tmp";
  const std::string canonical = ResolvePath(rules.host(), path).path;
  rules.Add(
      {.access = Access::kWrite, .path_class = PathClass::kTemporary, .backing = Backing::kEmpty},
      {.path = canonical, .kind = NodeKind::kDirectory});  // The daemon makes a nested one.
  spec.environment["TMPDIR"] = path + "/";
}

// A workspace is a project. HOME, with all the user's folders, must be asked for by name.
void AddWorkspace(RuleBuilder& rules, const v1::Permissions& permissions) {
  Spec& spec = rules.spec();
  bool writable = permissions.write();
  if (writable && !permissions.write_any() &&
      (IsHomeDirectory(rules.host(), spec.project, spec.home) || Contains(spec.project, "/home"))) {
    writable = false;
    spec.notices.push_back((spec.project == spec.home ? "HOME" : spec.project) +
                           " is no project, so --write leaves it read-only; start in a project's "
                           "folder, or name a folder with --write-path");
  }
  rules.Grant(spec.project, writable ? Access::kWrite : Access::kRead, PathClass::kProject);
}

void AddRepository(RuleBuilder& rules, const v1::Permissions& permissions) {
  const Spec& spec = rules.spec();
  std::optional<GitGuard> git;
  if (!permissions.write_any()) git.emplace(rules);

  // A repository above the workspace is out of sight, unless everything is in sight.
  const std::string root =
      permissions.read_any() ? FindProject(rules.host(), spec.project, spec.home) : spec.project;
  const std::string entry = JoinPath(root, ".git");
  const auto repository = ReadGitLayout(rules.host(), root);
  const bool shared = repository && !Contains(root, repository->common_directory);
  const auto names_entry = [&](const std::string& path) {
    return ResolvePath(rules.host(), path).path == entry;
  };
  if (permissions.write_git() || std::ranges::any_of(permissions.write_paths(), names_entry)) {
    if (!shared) return;
    rules.Grant(repository->common_directory, Access::kWrite, PathClass::kProject);
    if (git)
      git->Protect(*repository);  // Another checkout obeys these hooks and this configuration too.
    return;
  }
  PathRule read_only = FlagRule(entry, Access::kRead, "permish without --write-git");
  read_only.path_class = PathClass::kTrigger;
  read_only.limit_only = true;
  if (rules.host().Stat(entry).kind != NodeKind::kAbsent) rules.Add(read_only);
  if (shared) rules.Grant(repository->common_directory, Access::kRead, PathClass::kProject);
  if (repository && git && permissions.write())
    git->Protect(*repository);  // Hooks may lie outside it.
}

struct ExtraPath {
  std::string flag;
  ResolvedPath resolved;
  Access access;
};

std::vector<ExtraPath> AddExtraPaths(RuleBuilder& rules, const v1::Permissions& permissions) {
  std::vector<ExtraPath> paths;
  for (const std::string& path : permissions.read_paths()) {
    paths.push_back({"--read-path", ResolvePath(rules.host(), path), Access::kRead});
  }
  for (const std::string& path : permissions.write_paths()) {
    paths.push_back({"--write-path", ResolvePath(rules.host(), path), Access::kWrite});
  }
  for (const auto& [flag, resolved, access] : paths) {
    if (resolved.kind == NodeKind::kAbsent) continue;
    PathRule rule = FlagRule("", access, "permish " + flag);
    rule.connect = resolved.kind == NodeKind::kSocket && access == Access::kWrite;
    rules.Add(std::move(rule), resolved);
  }
  // HOME is out of sight only for want of a flag, so a path above it includes it.
  Spec& spec = rules.spec();
  PathRule above = spec.files.Governing(ParentOf(spec.home));
  if (above.layer == Layer::kFlag &&
      spec.files.Governing(spec.home).path_class == PathClass::kOutside) {
    above.path = spec.home;
    rules.Add(std::move(above));
  }
  return paths;
}

// Go, ccache, npm and the like stop when they cannot write their cache, so they get an empty one.
// Each costs a mount, so those for downloads come only with the network.
void AddScratchCaches(RuleBuilder& rules, const v1::Permissions& permissions) {
  const Spec& spec = rules.spec();
  const std::string general = rules.FromVariable("XDG_CACHE_HOME", ".cache");
  std::vector<std::string> places = {general, JoinPath(general, "go-build"),
                                     JoinPath(general, "ccache"), JoinPath(general, "uv")};
  if (permissions.net()) {
    const std::string cargo = rules.FromVariable("CARGO_HOME", ".cargo");
    const std::string go = rules.FromVariable("GOPATH", "go");
    places.insert(places.end(),
                  {rules.FromVariable("npm_config_cache", ".npm"),
                   JoinPath(go.substr(0, go.find(':')), "pkg"), JoinPath(cargo, "registry"),
                   JoinPath(cargo, "git"), rules.InHome(".m2/repository")});
  }
  for (const std::string& place : places) {
    if (spec.files.Governing(place).access == Access::kWrite) continue;
    const ResolvedPath resolved = ResolvePath(rules.host(), place);
    const std::string& path = resolved.path;
    if (Contains(path, spec.home) || Contains(path, spec.project)) continue;
    const PathRule& present = spec.files.Governing(path);
    const bool unseen = present.path_class == PathClass::kOutside;
    // The general cache also holds browsers and models, which a flag may have opened for reading.
    const bool coverable = present.access == Access::kRead && present.path != path &&
                           present.path_class != PathClass::kProject && place != general &&
                           resolved.kind == NodeKind::kDirectory;
    if (!unseen && !coverable) continue;
    rules.KeepLinks(resolved);
    rules.Add(
        {.access = Access::kWrite, .path_class = PathClass::kTemporary, .backing = Backing::kEmpty},
        {.path = path, .kind = NodeKind::kDirectory});
  }
}

// The same without mounts, where a variable must lead to each.
void MoveScratchCaches(RuleBuilder& rules, const v1::Permissions& permissions) {
  if (permissions.write_any()) return;
  Spec& spec = rules.spec();
  const std::string own = AddOwnDirectory(rules, "cache");
  const auto move = [&](const char* variable, std::string_view usual, Access enough) {
    const ResolvedPath place = ResolvePath(rules.host(), rules.FromVariable(variable, usual));
    if (spec.files.Governing(place.path).access >= enough) return;
    spec.environment[variable] = JoinPath(own, BaseName(usual));
  };
  move("XDG_CACHE_HOME", ".cache", Access::kRead);
  move("GOCACHE", ".cache/go-build", Access::kWrite);
  move("CCACHE_DIR", ".cache/ccache", Access::kWrite);
  move("UV_CACHE_DIR", ".cache/uv", Access::kWrite);
  if (!permissions.net()) return;
  move("npm_config_cache", ".npm", Access::kWrite);
  move("GOPATH", "go", Access::kWrite);
  move("CARGO_HOME", ".cargo", Access::kWrite);
  spec.environment["MAVEN_OPTS"].append(" -Dmaven.repo.local=").append(own + "/maven");
}

// Inside a sandbox no new mount would be writable, but the caches are the project's own already.
void AddEnclosingCaches(RuleBuilder& rules, const Spec& enclosing) {
  for (const auto& [path, rule] : enclosing.files.all()) {
    const PathRule& present = rules.spec().files.Governing(path);
    const bool named = present.path == path && present.path_class != PathClass::kToolchain;
    if (rule.path_class != PathClass::kCache || rule.access != Access::kWrite || named) continue;
    rules.Add(ConfinedInPlace(enclosing.tier)
                  ? rule
                  : PathRule{.access = Access::kWrite, .path_class = PathClass::kCache},
              {.path = path, .kind = NodeKind::kDirectory});
  }
}

// The command inherits the variables that name them.
void KeepGeneratedFiles(Spec& spec, const Spec& enclosing) {
  for (auto [path, rule] : enclosing.files.all()) {
    if (rule.backing != Backing::kText || !Contains(spec.inside_directory, path)) continue;
    rule.backing = Backing::kOtherPath;
    rule.content = path;
    spec.files.Set(std::move(rule));
  }
}

void RequireGranted(Spec& spec, const ExtraPath& extra, const Spec* enclosing) {
  const std::string& path = extra.resolved.path;
  const std::string refusal = extra.flag + " " + path + " cannot be granted: ";
  const PathRule& rule = spec.files.Governing(path);
  if (rule.path_class == PathClass::kSelf && rule.access < extra.access) {
    throw UserError(refusal + "it is agentjail's own; leave it out");
  }
  if (extra.resolved.kind == NodeKind::kAbsent) {
    spec.notices.push_back(extra.flag + " " + path + " is skipped, since it does not exist");
  } else if (rule.access < extra.access) {
    throw UserError(refusal + rule.source + " denies it; leave it out");
  } else if (enclosing != nullptr && !Contains("/dev", path) &&
             enclosing->files.Governing(path).access < extra.access) {
    throw UserError(
        refusal +
        "permish only narrows the sandbox that it runs in; ask the user for `agentjailctl allow`");
  }
}

}  // namespace

void ResolvePermishFiles(Spec& spec, const Host& host, const v1::Permissions& permissions,
                         const Spec* enclosing) {
  RuleBuilder rules(spec, host);
  AddBase(rules, permissions);
  AddFreshTemporary(rules, enclosing != nullptr);
  AddWorkspace(rules, permissions);
  if (!permissions.read_any()) HideSecrets(rules);
  RevealToolchains(rules);
  AddRepository(rules, permissions);
  if (enclosing == nullptr && permissions.net()) AddSshConfigCopies(rules);
  if (enclosing != nullptr && ConfinedInPlace(spec.tier)) KeepGeneratedFiles(spec, *enclosing);
  for (const PathRule& requested : spec.requested_paths) rules.Add(requested);
  for (const std::string_view variable : {"HOME", "PWD"}) {
    rules.KeepLinks(ResolvePath(host, Lookup(spec.launch_environment, variable)));
  }
  if (!permissions.write_any()) ProtectHomeTriggers(rules);

  const std::vector<ExtraPath> extras = AddExtraPaths(rules, permissions);
  if (enclosing == nullptr) {
    (ConfinedInPlace(spec.tier) ? MoveScratchCaches : AddScratchCaches)(rules, permissions);
  } else if (permissions.write()) {
    AddEnclosingCaches(rules, *enclosing);
  }
  if (!permissions.read_any()) AddPolicyDenials(rules);
  ProtectSelf(rules);
  AddManagedFloor(rules);
  rules.ApplyLimits();
  HideHostSockets(rules);

  for (const ExtraPath& extra : extras) RequireGranted(spec, extra, enclosing);
  if (spec.files.Governing(spec.project).access == Access::kNone) {
    throw UserError("workspace " + spec.project +
                    " is denied, or holds secrets or agentjail's own state; choose another");
  }
}

}  // namespace agentjail
