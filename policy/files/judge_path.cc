#include "policy/files/judge_path.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/files/device_paths.h"
#include "policy/files/macos_paths.h"

namespace agentjail {
namespace {

std::string DescribeRule(const PathRule& rule, const std::string& place) {
  const std::string_view state = rule.access == Access::kNone   ? "denied"
                                 : rule.access == Access::kRead ? "read-only"
                                                                : "writable";
  switch (rule.path_class) {
    case PathClass::kOutside:
      break;
    case PathClass::kSystem:
      return place + " is part of the system, which is " + std::string(state);
    case PathClass::kHome:
      return "HOME is " + std::string(state) + " outside the project";
    case PathClass::kToolchain:
      return place + " holds a toolchain, which is read-only";
    case PathClass::kProject:
      return place + " belongs to the project and is " + std::string(state);
    case PathClass::kTemporary:
      return place + (rule.backing == Backing::kEmpty
                          ? " is the sandbox's own, and holds none of the host's files"
                          : " is for temporary files");
    case PathClass::kCache:
      return place + " is a cache, of which this project has its own";
    case PathClass::kAgentState:
      return place + " is the agent's own state, and is " + std::string(state);
    case PathClass::kPolicy:
      return place + " is " + std::string(state) + " by " + rule.source;
    case PathClass::kSecret:
      return place + " holds secrets, so it is hidden from the sandbox";
    case PathClass::kTrigger:
      return place + " can run programs later, outside the sandbox, so it is read-only";
    case PathClass::kAgentSettings:
      return place + " sets an agent's hooks or servers, which run later, so it is read-only";
    case PathClass::kSensitiveName:
      return place + " is named like a secret and git does not track it, so it is read-only";
    case PathClass::kSelf:
      return place + " is agentjail's own";
  }
  return "it is outside the project, HOME and the system directories";
}

// A grant takes effect only on what exists, so a new file needs its directory.
std::string Remedy(const Spec& spec, const Host& host, const ResolvedPath& target,
                   const PathRule& rule, Access wanted) {
  if (rule.path_class == PathClass::kSelf || rule.layer == Layer::kManaged) return "";
  if (rule.path_class == PathClass::kPolicy && rule.path == target.path && !rule.from_glob &&
      rule.layer != Layer::kUser) {
    return "";  // A grant in the user's file would lose the tie.
  }
  std::string path = target.path;
  if (target.kind == NodeKind::kSocket) return "agentjailctl allow socket " + ShellQuote(path);
  if (target.kind == NodeKind::kAbsent && wanted == Access::kWrite) {
    while (path != rule.path && !Contains(ParentOf(path), spec.home) &&
           host.Stat(path).kind == NodeKind::kAbsent) {
      path = std::string(ParentOf(path));
    }
  }
  return std::string("agentjailctl allow ") + (wanted == Access::kWrite ? "write " : "read ") +
         ShellQuote(path);
}

// A link inside a hidden directory cannot be followed, wherever it leads.
const PathRule* HidingRule(const FileRules& files, const ResolvedPath& target) {
  for (const std::string& link : target.links) {
    const PathRule& rule = files.Governing(ParentOf(link));
    const auto known = files.links().find(link);
    const bool shown = known != files.links().end() && known->second.shown;
    if (rule.access == Access::kNone && !shown) return &rule;
  }
  return nullptr;
}

// A grant of what does not exist has no effect, so only the rule around it can let it be made.
bool IsIdleGrant(const Spec& spec, const Host& host, const PathRule& rule) {
  if (rule.path_class != PathClass::kPolicy || rule.access != Access::kWrite ||
      rule.kind != NodeKind::kAbsent || spec.tier == Tier::kNone || spec.macos ||
      host.Stat(rule.path).kind != NodeKind::kAbsent) {
    return false;
  }
  const PathRule* around = &rule;
  while (around->kind == NodeKind::kAbsent && around->backing == Backing::kHost &&
         around->path.size() > 1) {
    around = &spec.files.Governing(ParentOf(around->path));
  }
  return around->access != Access::kWrite;
}

// What one does with a socket is to connect, which takes a grant of its own.
void JudgeSocket(const std::string& place, PathVerdict& verdict) {
  const PathRule& rule = verdict.rule;
  if (rule.connect) {
    verdict.allowed = true;
    verdict.reason = place + " is a socket that " + rule.source + " grants";
  } else if (verdict.allowed) {
    verdict.reason += "; connecting to a socket of the host takes `agentjailctl allow socket`";
  } else if (rule.path_class != PathClass::kPolicy && rule.path_class != PathClass::kSelf) {
    verdict.reason = place + " is a socket of the host, whose server acts outside the sandbox";
  }
}

}  // namespace

PathVerdict JudgePath(const Spec& spec, const Host& host, std::string_view path, Access wanted) {
  // Links in /dev and /proc mean something else to the sandbox than to the daemon.
  const std::string written = NormalizePath(path);
  const ResolvedPath target = BuiltInDeviceAccess(written)
                                  ? ResolvedPath{.path = written, .kind = NodeKind::kDevice}
                                  : ResolvePath(host, path);
  PathVerdict verdict{.path = target.path, .rule = spec.files.Governing(target.path)};
  if (auto named = RuleByName(spec, verdict.rule, target)) verdict.rule = std::move(*named);
  // Landlock alone neither hides a link, nor lists a directory without all beneath it.
  const bool landlock_only = spec.tier == Tier::kLandlock;
  const PathRule* hiding = landlock_only ? nullptr : HidingRule(spec.files, target);
  if (hiding != nullptr) verdict.rule = *hiding;
  if (verdict.rule.path.size() <= 1 &&
      (Contains("/dev", target.path) || Contains("/proc", target.path))) {
    verdict.rule = {.path = target.path,
                    .access = BuiltInDeviceAccess(target.path).value_or(Access::kNone),
                    .path_class = PathClass::kSystem};
  }

  const PathRule& rule = verdict.rule;
  verdict.allowed = wanted <= rule.access;
  verdict.reason = DescribeRule(rule, AbbreviateHome(rule.path, spec.home));
  if (target.kind == NodeKind::kSocket)
    JudgeSocket(AbbreviateHome(target.path, spec.home), verdict);
  if (wanted == Access::kWrite && IsIdleGrant(spec, host, rule)) {
    verdict.allowed = false;
    verdict.reason +=
        ", but does not exist; it must be made outside the sandbox, before the launch";
    return verdict;
  }
  if (verdict.allowed) return verdict;
  if (rule.path_class == PathClass::kOutside && wanted == Access::kRead && hiding == nullptr &&
      (!landlock_only || rule.path == "/") && spec.files.ShowsBeneath(target.path)) {
    verdict.allowed = true;
    verdict.reason = "it lies on the way to a readable path, so its names can be listed";
    return verdict;
  }
  verdict.remedy = Remedy(spec, host, target, rule, wanted);
  return verdict;
}

}  // namespace agentjail
