#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/launch.pb.h"

namespace agentjail {

// The three spellings of a launch.
enum class ShieldForm {
  kShield,  // agentjail-shield [flags] -- CMD
  kRun,     // agentjail run [flags] -- CMD
  kAgent,   // agentjail AGENT [flags] [the agent's own arguments]
};

struct ShieldFlags {
  bool help = false;
  bool profile_print = false;
  bool cloud = false;
  bool detach = false;
  bool yes = false;
  std::string session;
  std::string platform;
  std::string policy_file;
  std::vector<v1::FlagSetting> settings;
  std::vector<std::string> rest;  // The command, or the agent's arguments.
};

// Throws ExitError with the form's usage status.
ShieldFlags ParseShieldFlags(ShieldForm form, std::span<const std::string> arguments);

std::string_view ShieldFlagsHelp();

}  // namespace agentjail
