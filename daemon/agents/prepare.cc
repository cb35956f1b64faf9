#include "daemon/agents/prepare.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "daemon/agents/project_view.h"
#include "daemon/agents/saver.h"
#include "daemon/agents/state_view.h"
#include "policy/agents/pin.h"

namespace agentjail {
namespace agents {
namespace {

void PlaceFiles(const Preparation& preparation, const Pin& pin) {
  for (const auto& [name, text] : pin.files) {
    const std::string path = JoinPath(pin.directory, name);
    if (pin.confined()) {
      preparation.spec.requested_paths.push_back({.path = path,
                                                  .access = Access::kRead,
                                                  .path_class = PathClass::kSelf,
                                                  .backing = Backing::kText,
                                                  .content = text});
    } else if (MakesFiles(preparation)) {
      MakeDirectories(pin.directory);
      WriteNewFile(path, text);
    }
  }
}

void PlacePrograms(const Preparation& preparation, const Pin& pin) {
  if (pin.programs.empty()) return;
  PathRule rule{
      .path = pin.directory + "-bin", .access = Access::kRead, .path_class = PathClass::kSelf};
  std::string real = rule.path;
  if (HasMounts(preparation.spec.tier)) {
    rule.backing = Backing::kOtherPath;
    rule.content = real = JoinPath(preparation.scratch_directory, "agent-bin");
  }
  if (pin.confined()) preparation.spec.requested_paths.push_back(std::move(rule));
  if (!MakesFiles(preparation)) return;
  MakeDirectories(real);
  for (const auto& [name, text] : pin.programs) WriteNewFile(JoinPath(real, name), text, 0700);
}

void OpenWorktrees(const Preparation& preparation, const Profile& profile) {
  if (profile.worktrees.empty()) return;
  Spec& spec = preparation.spec;
  const ResolvedPath worktrees = ResolvePath(
      preparation.host,
      JoinPath(JoinPath(spec.project, profile.project_directories[0]), profile.worktrees));
  if (worktrees.kind != NodeKind::kDirectory || !worktrees.links.empty() ||
      Contains(spec.project, spec.home)) {
    return;
  }
  spec.requested_paths.push_back(
      {.path = worktrees.path, .access = Access::kWrite, .path_class = PathClass::kProject});
}

void PinHook(const Profile& profile, Pin& pin) {
  Spec& spec = pin.spec;
  const std::string hook = pin.Hook()[0];
  if (ResolvePath(pin.host, hook).kind != NodeKind::kFile) {
    throw UserError(hook + " is missing; install agentjail again");
  }
  if (pin.confined() && spec.argv.size() > 1 &&
      std::ranges::count(profile.setup_commands, spec.argv[1]) > 0) {
    spec.notices.push_back(
        "servers, plugins and hooks added inside the sandbox are not saved; "
        "to add one, run " +
        spec.program + " itself");
  }
  try {
    profile.pin(pin);
  } catch (const nlohmann::json::type_error& error) {
    throw UserError("cannot add the hook to " + spec.agent +
                    "'s settings, since a value there has the wrong type: " + error.what());
  }
}

}  // namespace
}  // namespace agents

std::unique_ptr<Companion> PrepareAgent(Preparation& preparation) {
  Spec& spec = preparation.spec;
  const agents::Profile* profile = agents::FindProfile(spec.agent);
  if (profile == nullptr) return nullptr;

  agents::Pin pin{.spec = spec, .host = preparation.host};
  pin.directory =
      JoinPath(pin.confined() ? spec.inside_directory : preparation.scratch_directory, "agent");
  pin.state_directory =
      HasMounts(spec.tier)
          ? ResolvePath(preparation.host, agents::StatePath(*profile, spec)).path
          : JoinPath(JoinPath(preparation.scratch_directory, "agent-home"), profile->state_name);
  // After a restart the agent is already running, whatever its settings have become.
  if (!spec.program.empty()) {
    try {
      agents::PinHook(*profile, pin);
    } catch (const UserError&) {
      if (!preparation.resumed) throw;
    }
  }
  agents::PlaceFiles(preparation, pin);
  agents::PlacePrograms(preparation, pin);
  if (!pin.confined() && pin.settings.empty()) return nullptr;

  auto write_back = std::make_unique<agents::WriteBack>(preparation, *profile);
  agents::ShowState(preparation, *profile, pin, *write_back);
  std::vector<agents::MadeDirectory> made;
  // Without mounts, a protected name is refused whether or not it exists.
  if (HasMounts(spec.tier)) made = agents::ShowProjectSettings(preparation, *profile, *write_back);
  if (ConfinedInPlace(spec.tier)) agents::OpenWorktrees(preparation, *profile);
  if (preparation.describe_only) return nullptr;
  return agents::MakeSaver(std::move(write_back), std::move(made));
}

}  // namespace agentjail
