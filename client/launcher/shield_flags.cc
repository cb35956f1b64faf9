#include "client/launcher/shield_flags.h"

#include <algorithm>

#include "base/session_names.h"
#include "base/system.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

struct SettingFlag {
  std::string_view flag;
  std::string_view key;
  std::string_view value;
};

constexpr SettingFlag kSettingFlags[] = {
    {"--no-sandbox", "sandbox.enabled", "false"},
    {"--no-provider-gateway", "network.capture_gateway", "false"},
    {"--tunnel", "network.tunnel", "true"},
    {"--require-tunnel", "network.tunnel", "true"},
    {"--mitm", "network.tunnel_mitm", "true"},
    {"--no-mitm", "network.tunnel_mitm", "false"},
    {"--netproxy", "network.netproxy", "true"},
    {"--no-netproxy", "network.netproxy", "false"},
    {"--git-ssh", "credentials.ssh_agent", "true"},
    {"--no-git-ssh", "credentials.ssh_agent", "false"},
};

[[noreturn]] void RefuseUsage(ShieldForm form, const std::string& message) {
  constexpr int kShieldUsage = 64;
  throw ExitError(form == ShieldForm::kShield ? kShieldUsage : 2, message);
}

bool HasFlag(const ShieldFlags& flags, std::string_view flag) {
  return std::ranges::any_of(flags.settings, [&](auto& setting) { return setting.flag() == flag; });
}

size_t TakeSessionFlag(ShieldForm form, std::span<const std::string> arguments,
                       ShieldFlags& flags) {
  const std::string& word = arguments[0];
  if (word == "--cloud" || word == "--detach" || word == "--yes") {
    (word == "--cloud" ? flags.cloud : word == "--detach" ? flags.detach : flags.yes) = true;
    return 1;
  }
  const bool separate = word == "--session";
  if (!separate && !word.starts_with("--session=")) return 0;
  if (separate && (arguments.size() == 1 || arguments[1] == "--")) {
    RefuseUsage(form, "--session needs a name: --session NAME");
  }
  flags.session = separate ? arguments[1] : word.substr(word.find('=') + 1);
  const std::string problem = SessionNameProblem(flags.session);
  if (!problem.empty()) RefuseUsage(form, problem);
  return separate ? 2 : 1;
}

// Among an agent's own arguments they would be passed on, and the work done in the real project.
void RefuseLateSessionFlags(ShieldForm form, std::span<const std::string> arguments) {
  for (const std::string& word : arguments) {
    if (word == "--") return;
    if (word == "--session" || word.starts_with("--session=")) {
      RefuseUsage(form,
                  "--session must come before the agent's own arguments; to pass it on to "
                  "the agent, put `--` before them");
    }
  }
}

// Returns how many arguments the flag at the front took; 0 if it is not ours.
size_t TakeFlag(ShieldForm form, std::span<const std::string> arguments, ShieldFlags& flags) {
  if (const size_t taken = TakeSessionFlag(form, arguments, flags)) return taken;
  const std::string& word = arguments[0];
  if (word == "--profile-print") {
    flags.profile_print = true;
    return 1;
  }
  if (word == "--platform" || word.starts_with("--platform=")) {
    const bool separate = word == "--platform";
    flags.platform = !separate ? word.substr(11) : arguments.size() > 1 ? arguments[1] : "";
    if (flags.platform != "macos" &&
        (flags.platform != "linux" || ThisSystem() != System::kLinux)) {
      RefuseUsage(form, "--platform takes macos, or linux on Linux");
    }
    return separate ? 2 : 1;
  }
  if (word == "--policy" || word.starts_with("--policy=")) {
    const bool separate = word == "--policy";
    flags.policy_file = !separate ? word.substr(9) : arguments.size() > 1 ? arguments[1] : "";
    if (flags.policy_file.empty() || flags.policy_file == "--") {
      RefuseUsage(form, "--policy needs a file: --policy=PATH");
    }
    return separate ? 2 : 1;
  }
  const auto* known = std::ranges::find(kSettingFlags, word, &SettingFlag::flag);
  if (known == std::end(kSettingFlags)) return 0;
  v1::FlagSetting& setting = flags.settings.emplace_back();
  setting.set_flag(word);
  setting.set_key(std::string(known->key));
  setting.set_value(std::string(known->value));
  return 1;
}

}  // namespace

ShieldFlags ParseShieldFlags(ShieldForm form, std::span<const std::string> arguments) {
  ShieldFlags flags;
  bool marked = false;
  while (!arguments.empty() && arguments[0].starts_with('-')) {
    if (arguments[0] == "--") {
      marked = true;
      arguments = arguments.subspan(1);
      break;
    }
    const size_t taken = TakeFlag(form, arguments, flags);
    if (taken == 0 && form == ShieldForm::kAgent) break;
    if (arguments[0] == "--help" || arguments[0] == "-h") return {.help = true};
    if (taken == 0) RefuseUsage(form, "unknown flag " + arguments[0] + "; --help lists the flags");
    arguments = arguments.subspan(taken);
  }
  flags.rest.assign(arguments.begin(), arguments.end());
  if (form == ShieldForm::kAgent && !marked) RefuseLateSessionFlags(form, arguments);
  if (flags.profile_print && (flags.cloud || flags.detach)) {
    RefuseUsage(form, "--profile-print runs nothing; leave out --cloud and --detach");
  }
  if (!flags.platform.empty() && !flags.profile_print) {
    RefuseUsage(form, "--platform goes with --profile-print");
  }
  if (flags.detach && !flags.cloud && flags.session.empty()) flags.session = NewSessionName();

  if (flags.rest.empty() && form != ShieldForm::kAgent && !flags.profile_print) {
    RefuseUsage(form, "no command given; put it after `--`");
  }
  if (HasFlag(flags, "--no-netproxy")) {
    std::erase_if(flags.settings, [](auto& setting) { return setting.flag() == "--netproxy"; });
  }
  for (const std::string_view needs_sandbox : {"--tunnel", "--require-tunnel", "--netproxy"}) {
    if (HasFlag(flags, "--no-sandbox") && HasFlag(flags, needs_sandbox)) {
      RefuseUsage(form,
                  std::string(needs_sandbox) + " needs the sandbox; leave out it or --no-sandbox");
    }
  }
  return flags;
}

std::string_view ShieldFlagsHelp() {
  return R"(Launch flags:
  --session NAME         work on that session's own copy of the project
  --cloud                run the session on your Kubernetes cluster (--yes: ask nothing)
  --detach               run the session in the background
  --policy=PATH          use this file instead of ~/.agentjail/policy.yaml
  --profile-print        print what would be enforced, and run nothing
  --platform macos       with --profile-print: the Seatbelt profile of a Mac
  --tunnel               intercept TLS, and record every request
  --no-provider-gateway  do not record the agent's model calls
  --git-ssh              let git use your ssh agent
  --no-sandbox           the hook only: nothing is confined
  --netproxy             filter through a CONNECT proxy (deprecated)
)";
}

}  // namespace agentjail
