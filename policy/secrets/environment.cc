#include "policy/secrets/environment.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

// With one of these set, programs try its socket and fail, where they would otherwise do without.
constexpr std::string_view kSocketVariables[] = {"DBUS_SESSION_BUS_ADDRESS",
                                                 "DISPLAY",
                                                 "GNOME_KEYRING_CONTROL",
                                                 "GPG_AGENT_INFO",
                                                 "I3SOCK",
                                                 "NVIM",
                                                 "SSH_AUTH_SOCK",
                                                 "SWAYSOCK",
                                                 "TMUX",
                                                 "VSCODE_GIT_IPC_HANDLE",
                                                 "VSCODE_IPC_HOOK_CLI",
                                                 "WAYLAND_DISPLAY"};

// No token of a well-known shape is shorter.
constexpr size_t kShortestToken = 8;

std::string SocketPath(const Spec& spec, std::string_view name, std::string_view value) {
  if (name == "WAYLAND_DISPLAY") {
    return JoinPath(Lookup(spec.launch_environment, "XDG_RUNTIME_DIR"), value);
  }
  if (name == "DISPLAY" && value.starts_with(':')) {
    return "/tmp/.X11-unix/X" + std::string(value.substr(1, value.find('.') - 1));
  }
  value.remove_prefix(std::min(value.find('/'), value.size()));
  return std::string(value.substr(0, value.find_first_of(",:;")));
}

bool IsUnreachableSocket(const Spec& spec, std::string_view name, std::string_view value) {
  if (spec.tier == Tier::kNone) return false;
  if (std::ranges::find(kSocketVariables, name) == std::end(kSocketVariables)) return false;
  const CredentialPolicy& credentials = spec.policy->credentials;
  if (name == "SSH_AUTH_SOCK" && credentials.ssh_agent) return false;
  if (name == "DBUS_SESSION_BUS_ADDRESS" && credentials.keychain) return false;
  const std::string path = SocketPath(spec, name, value);
  return std::ranges::none_of(spec.policy->file.sockets, [&](const Entry& grant) {
    const std::string granted = ExpandHome(grant.value, spec.home);
    return Contains(granted, path) || GlobMatch(granted, path);
  });
}

bool IsBlocked(const SecretPolicy& policy, std::string_view name) {
  return std::ranges::any_of(policy.env_blocklist, [&](const Entry& entry) {
    return (policy.strip_on_launch || entry.layer == Layer::kManaged) &&
           GlobMatch(entry.value, name);
  });
}

bool LooksSecret(std::string_view name, std::string_view value) {
  if (NamesSecret(name) && !IsHarmlessValue(value)) return true;
  // Directories are named freely, and nothing works without PATH or HOME.
  if (value.size() < kShortestToken || value.starts_with('/') || name == "PATH") return false;
  return name != "LS_COLORS" && HoldsSecret(value);
}

bool IsProviderKey(const Spec& spec, std::string_view name) {
  const std::vector<std::string>& keys = spec.provider.key_variables;
  return std::ranges::find(keys, name) != keys.end();
}

bool IsInherited(const Spec& spec, std::string_view name, std::string_view value) {
  const auto original = spec.launch_environment.find(name);
  return original != spec.launch_environment.end() && original->second == value;
}

}  // namespace

bool IsPassedThrough(const SecretPolicy& policy, std::string_view name) {
  const auto passed = std::ranges::find(policy.env_passthrough, name, &Entry::value);
  if (passed == policy.env_passthrough.end()) return false;
  return passed->layer == Layer::kManaged ||
         std::ranges::none_of(policy.env_blocklist, [&](const Entry& entry) {
           return entry.layer == Layer::kManaged && GlobMatch(entry.value, name);
         });
}

void FilterEnvironment(Spec& spec) {
  const SecretPolicy& policy = spec.policy->secrets;
  std::vector<std::string> secrets;
  std::erase_if(spec.environment, [&](const auto& variable) {
    const auto& [name, value] = variable;
    const bool secret = IsBlocked(policy, name) || LooksSecret(name, value);
    if (!secret && !IsUnreachableSocket(spec, name, value)) return false;
    if (!IsInherited(spec, name, value) || IsPassedThrough(policy, name)) return false;
    if (IsProviderKey(spec, name)) return false;
    if (secret) secrets.push_back(name);
    return true;
  });
  if (secrets.empty()) return;
  for (const std::string& name : secrets) {
    // git refuses to start if one of its numbered settings has no value.
    if (name.starts_with("GIT_CONFIG_VALUE_")) spec.environment[name] = "";
  }
  spec.notices.push_back("removed from the environment as secret: " + Join(secrets, ", ") +
                         " (to keep one, list it under secrets.env_passthrough in the policy)");
}

}  // namespace agentjail
