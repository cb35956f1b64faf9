#include "policy/agents/profile.h"

#include <algorithm>

#include "base/error.h"
#include "base/hook_files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {
namespace agents {
namespace {

constexpr const Profile* kProfiles[] = {&kClaude, &kCodex, &kCopilot, &kCursor, &kGemini};

// A shim would launch agentjail again, so the program behind it runs instead.
void SkipShims(Spec& spec, const Host& host) {
  const std::string shims = JoinPath(spec.state_directory, kShimDirectory);
  const auto is_shims = [&](std::string_view directory) {
    return BaseName(NormalizePath(JoinPath("/", directory))) == kShimDirectory &&
           ResolvePath(host, JoinPath(spec.directory, directory)).path == shims;
  };
  const std::string search_path(Lookup(spec.environment, "PATH"));
  if (search_path.find(BaseName(spec.state_directory)) == std::string::npos) return;
  std::vector<std::string> others;
  for (const std::string_view directory : Split(search_path, ':')) {
    if (!is_shims(directory)) others.emplace_back(directory);
  }
  spec.environment["PATH"] = Join(others, ":");
  if (!is_shims(ParentOf(spec.program))) return;

  const std::string name(BaseName(spec.program));
  for (const std::string& directory : others) {
    spec.program = JoinPath(JoinPath(spec.directory, directory), name);
    const Node node = host.Stat(ResolvePath(host, spec.program).path);
    if (node.kind == NodeKind::kFile && (node.mode & 0111) != 0) return;
  }
  throw UserError(name + " is not installed: only agentjail's shim for it is on PATH");
}

const Profile* Recognize(const Spec& spec, const Host& host) {
  if (spec.program.empty()) return nullptr;
  for (const Profile* profile : kProfiles) {
    if (std::ranges::count(profile->programs, BaseName(spec.program)) > 0) return profile;
  }
  const std::string target = ResolvePath(host, JoinPath(spec.directory, spec.program)).path;
  for (const Profile* profile : kProfiles) {
    if (!profile->package.empty() && target.find(profile->package) != std::string::npos &&
        BaseName(target).starts_with(profile->name)) {
      return profile;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<std::string> ProfileNames() {
  std::vector<std::string> names;
  for (const Profile* profile : kProfiles) names.emplace_back(profile->name);
  return names;
}

const Profile* FindProfile(std::string_view name) {
  const auto found = std::ranges::find(kProfiles, name, &Profile::name);
  return found == std::end(kProfiles) ? nullptr : *found;
}

std::string StatePath(const Profile& profile, const Spec& spec) {
  const std::string_view moved = Lookup(spec.launch_environment, profile.state_variable);
  if (moved.empty()) return JoinPath(spec.home, profile.state_name);
  const std::string path = NormalizePath(JoinPath(spec.directory, ExpandHome(moved, spec.home)));
  return profile.variable_names_home ? JoinPath(path, profile.state_name) : path;
}

std::string HomeSettingsPath(const Profile& profile, const Spec& spec) {
  const bool moved = !Lookup(spec.launch_environment, profile.state_variable).empty();
  return JoinPath(moved ? StatePath(profile, spec) : spec.home, profile.home_settings.name);
}

}  // namespace agents

void IdentifyAgent(Spec& spec, const Host& host, std::string_view requested) {
  agents::SkipShims(spec, host);
  const agents::Profile* profile =
      requested.empty() ? agents::Recognize(spec, host) : agents::FindProfile(requested);
  if (profile == nullptr && !requested.empty()) {
    throw UserError("unknown agent '" + std::string(requested) + "'; use " +
                    Join(agents::ProfileNames(), ", "));
  }
  if (profile == nullptr) return;
  spec.agent = profile->name;
  profile->describe(spec, host);
}

}  // namespace agentjail
