#include "daemon/agents/prepare.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "daemon/agents/project_view.h"
#include "daemon/agents/saver.h"
#include "daemon/agents/state_files.h"
#include "daemon/agents/state_view.h"
#include "daemon/agents/unsaved.h"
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
  agents::AgentFiles files{
      .record = {.profile = profile,
                 .sandbox = spec.id,
                 .real = ResolvePath(preparation.host, agents::StatePath(*profile, spec)).path,
                 .projects = {spec.project, spec.directory}}};
  pin.state_directory = agents::ShownStatePath(preparation, files.record);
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
  if (agents::MakesFiles(preparation)) {
    for (std::string& notice : agents::TakeUnsavedNotices(spec.state_directory)) {
      spec.notices.push_back(std::move(notice));
    }
  }
  if (!pin.confined() && pin.settings.empty()) return nullptr;

  agents::ShowState(preparation, pin, files);
  if (pin.confined()) agents::ShowProjectSettings(preparation, files);
  if (preparation.describe_only) return nullptr;
  return agents::MakeSaver(preparation, std::move(files));
}

}  // namespace agentjail
