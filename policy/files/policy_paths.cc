#include "policy/files/policy_paths.h"

#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "policy/files/glob.h"

namespace agentjail {
namespace {

constexpr size_t kMaxGlobMatches = 2000;  // Each is a mount.

struct Match {
  PathRule rule;
  ResolvedPath resolved;
};

ResolvedPath ResolveWritten(const RuleBuilder& rules, std::string_view written) {
  const Spec& spec = rules.spec();
  return ResolvePath(rules.host(), JoinPath(spec.project, ExpandHome(written, spec.home)));
}

// `pattern` has no brace groups left.
void MatchPattern(RuleBuilder& rules, const std::string& pattern, PathRule rule,
                  std::vector<Match>& matches) {
  Spec& spec = rules.spec();
  const ResolvedPath written = ResolveWritten(rules, pattern);
  if (!IsGlob(pattern) || written.kind != NodeKind::kAbsent) {
    matches.push_back({std::move(rule), written});
    return;
  }
  const NameMatches found = ExpandGlob(
      rules.host(), JoinPath(EscapeGlob(spec.project), ExpandHome(pattern, EscapeGlob(spec.home))));
  if (matches.size() + found.paths.size() > kMaxGlobMatches) {
    throw UserError(rule.source + ": `" + pattern + "` matches more than " +
                    std::to_string(kMaxGlobMatches) + " paths; name their directory instead");
  }
  if (!found.complete) {
    spec.notices.push_back(rule.source + ": the search for `" + pattern +
                           "` reached its bound, so it misses some paths; start it deeper");
  }
  rule.from_glob = true;
  for (const std::string& path : found.paths) {
    matches.push_back({rule, ResolvePath(rules.host(), path)});
  }
}

std::vector<Match> MatchEntry(RuleBuilder& rules, const Entry& entry, PathRule rule) {
  rule.path_class = PathClass::kPolicy;
  rule.source = entry.source;
  rule.layer = entry.layer;
  const ResolvedPath written = ResolveWritten(rules, entry.value);
  if (written.kind != NodeKind::kAbsent) return {{rule, written}};

  const auto patterns = ExpandBraces(entry.value);
  if (!patterns) {
    throw UserError(entry.source + ": the braces make more than " +
                    std::to_string(kMaxBraceAlternatives) + " alternatives; use `*` instead");
  }
  std::vector<Match> matches;
  for (const std::string& pattern : *patterns) MatchPattern(rules, pattern, rule, matches);
  return matches;
}

std::vector<Match> MatchEntries(RuleBuilder& rules, const Entries& entries, const PathRule& rule,
                                bool (*wanted)(Layer)) {
  std::vector<Match> matches;
  for (const Entry& entry : entries) {
    if (!wanted(entry.layer)) continue;
    for (Match& match : MatchEntry(rules, entry, rule)) matches.push_back(std::move(match));
  }
  return matches;
}

bool AnyLayer(Layer) { return true; }
bool ManagedLayer(Layer layer) { return layer == Layer::kManaged; }
bool UsersLayer(Layer layer) { return layer != Layer::kManaged; }

// A glob is less specific than a path that someone wrote out, or that is built in as a secret.
bool LosesTie(const Spec& spec, const Match& match) {
  const PathRule& present = spec.files.Governing(match.resolved.path);
  if (present.path != match.resolved.path || !match.rule.from_glob) return false;
  return (present.path_class == PathClass::kPolicy && !present.from_glob) ||
         present.access == Access::kNone;
}

void AddGrant(RuleBuilder& rules, Match match) {
  Spec& spec = rules.spec();
  if (LosesTie(spec, match)) return;
  const std::string shown = AbbreviateHome(match.resolved.path, spec.home);
  const PathRule& present = spec.files.Governing(match.resolved.path);
  const bool widens = match.rule.access > present.access || match.rule.connect;
  if (widens && rules.PassesWritableLink(match.resolved)) {
    spec.notices.push_back(match.rule.source + ": not granted, since the way to " + shown +
                           " is a link that a sandbox can change; name that path itself");
    return;
  }
  if (Contains(spec.state_directory, match.resolved.path)) {
    spec.notices.push_back(match.rule.source + ": " + shown +
                           " is agentjail's own state, which is never granted");
    return;
  }
  if (present.path_class == PathClass::kSecret && present.path == match.resolved.path) {
    spec.notices.push_back(match.rule.source + " opens " + shown + ", which holds secrets");
  }
  if (match.rule.connect) match.rule.access = std::max(present.access, Access::kRead);
  rules.Add(std::move(match.rule), match.resolved);
}

bool IsUsersOwn(const PathRule& rule) { return rule.path_class == PathClass::kPolicy; }

// What a launch cannot do without stays when all of HOME is denied.
bool IsEssential(const Spec& spec, const PathRule& rule) {
  return rule.path_class == PathClass::kProject || rule.path_class == PathClass::kAgentState ||
         rule.path_class == PathClass::kSystem || rule.backing != Backing::kHost ||
         Contains(rule.path, spec.program_directory) || Contains(rule.path, spec.program);
}

// Some agents take a hook that cannot start for consent, and even an untrusted project may deny.
void RequireHookInView(const RuleBuilder& rules, const Match& match) {
  const Spec& spec = rules.spec();
  const std::string& root = match.resolved.path;
  if (Contains(root, spec.home)) return;  // The essentials stay.
  const auto hides = [&](const std::string& program) {
    return Contains(root, program) || Contains(root, ResolvePath(rules.host(), program).path);
  };
  if (hides(JoinPath(spec.program_directory, "agentjail-hook")) || hides("/bin/sh") ||
      hides("/bin/bash") || hides(kInsideSocket) || Contains(kInsideDirectory, root)) {
    throw UserError(match.rule.source + ": denying " + root +
                    " would keep agentjail's hook from running; deny something narrower");
  }
}

// Whether the user granted something between the denied `root` and `rule`.
bool IsReopened(const FileRules& files, std::string_view root, const PathRule& rule) {
  for (std::string_view path = ParentOf(rule.path); path.size() > root.size();
       path = ParentOf(path)) {
    const auto found = files.all().find(path);
    if (found != files.all().end() && IsUsersOwn(found->second)) {
      return found->second.access != Access::kNone;
    }
  }
  return false;
}

}  // namespace

void AddPolicyGrants(RuleBuilder& rules) {
  const FilePolicy& file = rules.spec().policy->file;
  const auto add = [&](const Entries& entries, const PathRule& rule) {
    for (Match& match : MatchEntries(rules, entries, rule, AnyLayer)) {
      AddGrant(rules, std::move(match));
    }
  };
  add(file.read_write, {.access = Access::kWrite});
  add(file.devices, {.access = Access::kWrite});
  add(file.read_only, {.access = Access::kRead});
  add(file.sockets, {.access = Access::kRead, .connect = true});
}

void AddPolicyDenials(RuleBuilder& rules) {
  Spec& spec = rules.spec();
  for (Match& match : MatchEntries(rules, spec.policy->file.deny, {}, UsersLayer)) {
    if (LosesTie(spec, match)) continue;
    RequireHookInView(rules, match);
    const std::string& root = match.resolved.path;
    const bool all_of_home = Contains(root, spec.home);
    spec.files.EraseBeneath(root, [&](const PathRule& rule) {
      return rule.access != Access::kNone && !IsUsersOwn(rule) &&
             !(all_of_home && IsEssential(spec, rule)) && !IsReopened(spec.files, root, rule);
    });
    rules.Add(std::move(match.rule), match.resolved);
  }
  const PathRule no_writing{.access = Access::kRead, .limit_only = true};
  for (Match& match : MatchEntries(rules, spec.policy->file.extra_deny, no_writing, UsersLayer)) {
    const std::string& root = match.resolved.path;
    for (const auto& [path, rule] : spec.files.all()) {
      if (rule.access != Access::kWrite || rule.backing != Backing::kHost) continue;
      if (Contains(root, path) && !IsUsersOwn(rule) && !IsReopened(spec.files, root, rule)) {
        rules.Add(match.rule, {.path = path, .kind = rule.kind});
      }
    }
    rules.Add(std::move(match.rule), match.resolved);
  }
}

void AddManagedFloor(RuleBuilder& rules) {
  Spec& spec = rules.spec();
  const FilePolicy& file = spec.policy->file;
  const PathRule no_writing{.access = Access::kRead, .limit_only = true};
  for (const Entries* entries : {&file.read_only, &file.extra_deny}) {
    for (Match& match : MatchEntries(rules, *entries, no_writing, ManagedLayer)) {
      for (const auto& [path, rule] : spec.files.all()) {
        if (Contains(match.resolved.path, path) && rule.layer != Layer::kManaged) {
          rules.Add(match.rule, {.path = path, .kind = rule.kind});
        }
      }
      rules.Add(std::move(match.rule), match.resolved);
    }
  }
  for (Match& match : MatchEntries(rules, file.deny, {}, ManagedLayer)) {
    spec.files.EraseBeneath(match.resolved.path, [](const PathRule&) { return true; });
    rules.Add(std::move(match.rule), match.resolved);
  }
}

}  // namespace agentjail
