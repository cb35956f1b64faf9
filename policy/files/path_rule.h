#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "policy/config/policy.h"
#include "policy/host.h"

namespace agentjail {

enum class Access { kNone, kRead, kWrite };  // Strictest first.

// Why a rule exists.
enum class PathClass {
  kOutside,  // No rule covers the path.
  kSystem,
  kHome,
  kToolchain,  // On PATH, or the program's install tree.
  kProject,    // With its git directory.
  kTemporary,
  kCache,
  kAgentState,
  kPolicy,  // A `file.*` key, or a permish flag.
  kSecret,
  kTrigger,        // Runs later, outside the sandbox.
  kAgentSettings,  // A trigger that configures an agent's hooks or servers.
  kSensitiveName,  // An untracked .env, key or the like in the project.
  kSelf,           // agentjail's state, policy and programs.
};

// What the sandbox sees at a rule's path.
enum class Backing {
  kHost,       // The host's own file or directory.
  kOtherPath,  // The host's `content` instead: a cache, or a private copy.
  kText,       // A read-only file that holds `content`.
  kEmpty,      // An empty directory that vanishes with the sandbox.
};

struct PathRule {
  std::string path;  // Canonical once it is in FileRules.
  Access access = Access::kNone;
  PathClass path_class = PathClass::kOutside;
  std::string source = "built-in";
  Layer layer = Layer::kBuiltIn;
  Backing backing = Backing::kHost;
  std::string content;
  bool limit_only = false;  // Takes rights away, down to `access`, and never adds any.
  bool from_glob = false;   // Loses a tie with a path that is written out.
  bool connect = false;     // A host's Unix socket here may be used.
  bool quarantine = false;  // Git obeys this path unasked, so it must not come into being.
  NodeKind kind = NodeKind::kAbsent;  // At launch.
  bool holds_tools = false;  // A secret directory in which toolchains may be found and used.
};

// A link on the way to a rule's path.
struct PathLink {
  std::string target;
  bool shown = true;    // It leads to something granted, so no mask may hide it.
  bool pinned = false;  // It leads to something protected, so it must not be replaced.
};

// The ID under which `why`, the hook and the audit name the rule.
std::string_view RuleId(const PathRule& rule);

// The resolved rules of one sandbox, one a path.
class FileRules {
 public:
  using Map = std::map<std::string, PathRule, std::less<>>;
  using Links = std::map<std::string, PathLink, std::less<>>;

  // The rule with the deepest path that contains the canonical `path`. No rule, no access.
  const PathRule& Governing(std::string_view path) const;
  const Map& all() const { return rules_; }
  void Set(PathRule rule);

  // Removes the rules at and beneath `root` that `selected` picks.
  void EraseBeneath(std::string_view root, const std::function<bool(const PathRule&)>& selected);

  // Whether a granted path, or a link on the way to one, lies strictly beneath `directory`.
  bool ShowsBeneath(std::string_view directory) const;

  const Links& links() const { return links_; }
  void AddLink(const std::string& path, const PathLink& link);

 private:
  Map rules_;
  Links links_;
};

}  // namespace agentjail
