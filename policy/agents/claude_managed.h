#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "policy/agents/settings.h"
#include "policy/host.h"

// The settings that an administrator gives Claude Code, which outrank agentjail's.
namespace agentjail::agents::claude {

// Managed settings that count as one, each with its place. A later one outranks an earlier.
using ManagedSource = std::vector<std::pair<std::string, Json>>;

ManagedSource MachineSettings(const Host& host);

// A setting that would turn our hook off.
struct Obstacle {
  std::string cause;
  std::string remedy;
};

std::optional<Obstacle> FindObstacle(const ManagedSource& source);

// Why the organisation's settings, as its server sends them, lose the hook; empty if they do not.
std::string JudgeFetchedSettings(std::string_view answer);

}  // namespace agentjail::agents::claude
