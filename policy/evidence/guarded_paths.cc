#include "policy/evidence/guarded_paths.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/sensitive_names.h"
#include "policy/rules/findings.h"

namespace agentjail {
namespace {

constexpr char kIsSecret[] = "it is, or holds, a place for secrets";
constexpr char kIsTrigger[] = "it is, or holds, something that runs later, outside the sandbox";
constexpr char kIsSystem[] = "it is part of the system";

// The sandbox guards these in its own project only.
constexpr std::string_view kTriggerNames[] = {".git",    ".github", ".claude",   ".codex",
                                              ".cursor", ".gemini", ".copilot",  ".mcp.json",
                                              ".vscode", ".zed",    ".agentjail"};

bool IsTriggerName(std::string_view name) { return std::ranges::count(kTriggerNames, name) > 0; }

std::string ObjectionToRule(const PathRule& rule, Access wanted) {
  if (wanted <= rule.access) return "";
  switch (rule.path_class) {
    case PathClass::kSecret:
    case PathClass::kSensitiveName:
      return kIsSecret;
    case PathClass::kTrigger:
    case PathClass::kAgentSettings:
    case PathClass::kAgentState:
    case PathClass::kToolchain:
      return kIsTrigger;
    case PathClass::kSelf:
      return "it is agentjail's own";
    case PathClass::kSystem:
      return kIsSystem;
    case PathClass::kPolicy:
      return rule.source + " restricts it";
    default:
      return "";
  }
}

std::string ObjectionOfSpec(const Spec& spec, const std::string& path, Access wanted) {
  std::string objection = ObjectionToRule(spec.files.Governing(path), wanted);
  for (const auto& [inner, rule] : spec.files.all()) {
    if (objection.empty() && Contains(path, inner)) objection = ObjectionToRule(rule, wanted);
  }
  return objection;
}

// The hook's places know more names than the kernel's rules, and users can add to them.
std::string ObjectionOfPlaces(const Spec& spec, const Host& host, const std::string& path,
                              Access wanted) {
  const rules::Findings findings(spec, host);
  const std::vector<rules::Place>& places = findings.rules().definitions().places;
  const rules::Location location = rules::Locate(places, spec, host, path, /*follow=*/true);
  constexpr rules::PlaceSet kHarmless =
      rules::kProject | rules::kProjectRoot | rules::kTemporary | rules::kOutside | rules::kPublic;
  const rules::PlaceSet touched = (location.in | location.holding) & ~kHarmless;
  for (size_t i = 0; i < places.size(); ++i) {
    if ((touched >> i & 1) == 0) continue;
    const std::string& name = places[i].name;
    if (name == "credential" || name == "secret-name" || name == "history") return kIsSecret;
    if (wanted == Access::kWrite) return name == "system" ? kIsSystem : kIsTrigger;
  }
  return "";
}

std::string ObjectionOfNames(const Host& host, const std::string& path, Access wanted) {
  const bool writes = wanted == Access::kWrite;
  if (IsSensitiveName(BaseName(path))) return kIsSecret;
  if (writes && std::ranges::any_of(Split(path, '/'), IsTriggerName)) return kIsTrigger;
  if (host.Stat(path).kind != NodeKind::kDirectory) return "";

  NameSearch search{.root = path, .names = SensitiveNamePatterns()};
  if (writes) search.names.insert(search.names.end(), kTriggerNames, std::end(kTriggerNames));
  const NameMatches found = host.Find(search);
  for (const std::string& inner : found.paths) {
    if (IsSensitiveName(BaseName(inner))) return kIsSecret;
    if (IsTriggerName(BaseName(inner))) return kIsTrigger;
  }
  return found.complete ? "" : "it is too large to search for secrets";
}

}  // namespace

std::string ObjectionToGrant(const Spec& spec, const Host& host, const std::string& path,
                             Access wanted) {
  if (Contains(path, spec.home)) return "it would open the whole of HOME";
  if (Printable(path) != path || path.find_first_of("*?[{") != path.npos) {
    return "its name has control or wildcard characters";
  }
  const NodeKind kind = host.Stat(path).kind;
  if (kind == NodeKind::kSocket) return "it is a socket, whose server acts outside the sandbox";
  if (kind == NodeKind::kDevice || Contains("/dev", path) || Contains("/proc", path)) {
    return kIsSystem;
  }
  std::string objection = ObjectionOfSpec(spec, path, wanted);
  if (objection.empty()) objection = ObjectionOfPlaces(spec, host, path, wanted);
  if (objection.empty()) objection = ObjectionOfNames(host, path, wanted);
  return objection;
}

}  // namespace agentjail
