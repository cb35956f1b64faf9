#include "policy/launch/loosenings.h"

#include <cstdlib>

#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"

namespace agentjail {
namespace {

// What a variable of npm's, an editor's or the agent's adds to the allowlist.
std::optional<HostPort> HostOpenedBy(const Spec& spec, const std::string& name,
                                     const std::string& value) {
  if (name == "CLAUDE_CODE_SSE_PORT" || name == "GEMINI_CLI_IDE_SERVER_PORT") {
    const auto port = ParsePort(value);
    if (!port || !spec.policy->desktop.editor || !spec.permissions.empty()) return std::nullopt;
    return HostPort{"127.0.0.1", port};
  }
  if (name == spec.provider.base_url_variable && spec.provider.base_url_is_custom) {
    auto base = HostOfUrl(spec.provider.base_url);
    // Through the gateway, a model on this machine opens no port, and nothing leaves.
    const bool stays = base && IsLoopbackHost(base->host) && !spec.provider.gateway_url.empty();
    return stays || value.empty() ? std::nullopt : base;
  }
  const std::string lower = ToLower(name);
  const bool is_registry = (lower.starts_with("npm_config_") || lower.starts_with("yarn_") ||
                            lower.starts_with("pnpm_config_")) &&
                           (lower.ends_with("registry") || lower.ends_with("registry_server"));
  return is_registry && UsesRegistryHosts(spec) ? HostOfUrl(value) : std::nullopt;
}

}  // namespace

void NoteLandlockLimit(Spec& spec, int kernel_abi) {
  const std::string name = "AGENTJAIL_MAX_LANDLOCK_ABI";
  const long limit =
      std::strtol(std::string(Lookup(spec.launch_environment, name)).c_str(), nullptr, 10);
  if (spec.tier == Tier::kNone || spec.landlock_abi == 0 || limit <= 0 || limit >= kernel_abi)
    return;
  spec.notices.push_back(name + " loosens the sandbox: it uses Landlock ABI " +
                         std::to_string(limit) + " of this kernel's " + std::to_string(kernel_abi));
}

void NoteOpenedHosts(Spec& spec) {
  if (!IsRelayed(spec)) return;
  for (const auto& [name, value] : spec.launch_environment) {
    const std::optional<HostPort> opened = HostOpenedBy(spec, name, value);
    if (!opened) continue;
    Spec without = spec;
    without.registry_hosts.clear();
    without.mcp_hosts.clear();
    without.provider.base_url_is_custom = false;
    const HostVerdict otherwise = JudgeHost(without, opened->host, opened->port);
    const bool only_unlisted = otherwise.rule == kHostUnlistedRule ||
                               otherwise.rule == kHostPortRule || otherwise.rule == kLocalRule;
    if (otherwise.allowed || !only_unlisted) continue;
    spec.notices.push_back(name + " loosens the allowlist: it adds " +
                           FormatHostPort(opened->host, opened->port));
  }
}

}  // namespace agentjail
