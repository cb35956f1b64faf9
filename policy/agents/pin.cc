#include "policy/agents/pin.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail::agents {

Arguments Pin::Hook() const {
  Arguments hook = {JoinPath(spec.program_directory, "agentjail-hook"), "--agent", spec.agent,
                    "--socket", spec.agent_socket};
  if (spec.policy->daemon_unreachable != "deny") {
    hook.insert(hook.end(), {"--unreachable", spec.policy->daemon_unreachable});
  }
  return hook;
}

std::string Pin::FailClosedHook() const {
  const std::string timeout = "/usr/bin/timeout";
  const bool can_limit = host.Stat(timeout).kind != NodeKind::kAbsent;
  return (can_limit ? timeout + " -s KILL 20 " : "") + ShellJoin(Hook()) +
         " || { echo 'agentjail did not allow this call' >&2; exit 2; }";
}

void Pin::UseGateway() const {
  const Provider& provider = spec.provider;
  if (!provider.gateway_url.empty())
    spec.environment[provider.base_url_variable] = provider.gateway_url;
}

void Pin::Refuse(const std::string& setting, std::string_view remedy) const {
  throw UserError(setting + " would turn off agentjail's hook in " + spec.agent + "; " +
                  std::string(remedy));
}

std::vector<std::string> Pin::ProjectPaths(std::string_view name) const {
  std::vector<std::string> paths;
  for (std::string_view parent = spec.directory;; parent = ParentOf(parent)) {
    if (parent != spec.home) paths.push_back(JoinPath(parent, name));
    if (parent == spec.project || !Contains(spec.project, parent)) return paths;
  }
}

bool IsStandardUrl(std::string_view url, std::string_view standard) {
  url = Trim(url);
  return url.empty() || url.substr(0, url.find_last_not_of('/') + 1) == standard;
}

Json HookGroups(Json hook) {
  hook["type"] = "command";
  return Json::array({{{"hooks", Json::array({std::move(hook)})}}});
}

}  // namespace agentjail::agents
