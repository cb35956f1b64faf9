#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/json_text.h"
#include "policy/spec.h"

// Reading an agent's configuration.
namespace agentjail::agents {

using Json = nlohmann::json;

// JSON, or TOML if `file` is named so. Throws UserError.
Json ParseSettings(std::string_view text, std::string_view file);

// Links are followed. Empty if there is no such file.
std::string ReadSettingsText(const Host& host, const std::string& path);

// An empty object if the file is absent or broken, which the agent itself will report.
Json ReadSettings(const Host& host, const std::string& path);

// Empty unless the member is a string.
std::string TextAt(const Json& root, const KeyPath& path);

// Adds the names and hosts of an object of MCP servers.
void AddMcpServers(Spec& spec, const Json& servers);

// `custom` is what the user set, if anything.
void SetBaseUrl(Spec& spec, std::string_view variable, std::string_view custom,
                std::string_view standard);

}  // namespace agentjail::agents
