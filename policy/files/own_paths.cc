#include "policy/files/own_paths.h"

#include "base/path.h"

namespace agentjail {
namespace {

// permish inside a sandbox can have only what that sandbox can write.
std::string OwnPath(const Spec& spec, std::string_view name) {
  const std::string_view scratch = ParentOf(spec.inside_directory);
  if (spec.enclosing.empty()) return JoinPath(scratch, name);
  return JoinPath(scratch, "tmp/permish-" + spec.id);
}

}  // namespace

std::string OwnTemporaryDirectory(const Spec& spec) { return OwnPath(spec, "tmp"); }

std::string AddOwnDirectory(RuleBuilder& rules, std::string_view name) {
  std::string path = OwnPath(rules.spec(), name);
  rules.Add(
      {.access = Access::kWrite, .path_class = PathClass::kTemporary, .backing = Backing::kEmpty},
      {.path = path, .kind = NodeKind::kDirectory});
  return path;
}

void AddInsideDirectory(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  // Nothing runs outside for permish inside a sandbox, so it gets the hook's socket alone.
  const bool nested = !spec.enclosing.empty();
  rules.Add({.access = Access::kRead,
             .path_class = PathClass::kSelf,
             .backing = Backing::kOtherPath,
             .content = spec.inside_directory,
             .connect = true},
            {.path = nested ? JoinPath(spec.inside_directory, "agent.sock") : spec.inside_directory,
             .kind = nested ? NodeKind::kSocket : NodeKind::kDirectory});
}

}  // namespace agentjail
