#include "policy/agents/settings.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/agents/toml.h"
#include "policy/network/host_pattern.h"

namespace agentjail::agents {

Json ParseSettings(std::string_view text, std::string_view file) {
  return file.ends_with(".toml") ? ParseToml(text, file) : ParseJsonSettings(text, file);
}

std::string ReadSettingsText(const Host& host, const std::string& path) {
  return host.Read(ResolvePath(host, path).path, kMaxSettingsBytes).value_or("");
}

Json ReadSettings(const Host& host, const std::string& path) {
  try {
    return ParseSettings(ReadSettingsText(host, path), path);
  } catch (const UserError&) {
    return Json::object();
  }
}

std::string TextAt(const Json& root, const KeyPath& path) {
  const Json& value = MemberAt(root, path);
  return value.is_string() ? value.get<std::string>() : "";
}

void AddMcpServers(Spec& spec, const Json& servers) {
  if (!servers.is_object()) return;
  for (const auto& [name, server] : servers.items()) {
    spec.mcp_servers.push_back(name);
    for (const char* key : {"url", "httpUrl"}) {
      if (const auto target = HostOfUrl(TextAt(server, {key}))) {
        spec.mcp_hosts.push_back(FormatHostPort(target->host, target->port));
      }
    }
  }
}

void SetBaseUrl(Spec& spec, std::string_view variable, std::string_view custom,
                std::string_view standard) {
  spec.provider.base_url_variable = variable;
  spec.provider.base_url = custom.empty() ? standard : custom;
  spec.provider.base_url_is_custom = !custom.empty();
}

}  // namespace agentjail::agents
