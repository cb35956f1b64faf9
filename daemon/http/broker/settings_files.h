#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "daemon/http/broker/broker.h"

// Rewrites package managers' settings for the sandbox. Each function returns the text without any
// secret: one whose server is known becomes a placeholder and is added to `credentials`, and any
// other is left out, as are comments, where old secrets linger.
namespace agentjail {

// Returns the placeholder. It serves downloads only: publishing needs a binding of its own.
std::string AddRegistry(const Url& server, std::string secret,
                        std::vector<Credential>& credentials);

// Replaces each `opening`NAME} with the variable's value.
std::string ExpandVariables(std::string_view text, std::string_view opening,
                            const Environment& variables);

// `variables` expands ${NAME}.
std::string BrokerNpmrc(std::string_view text, const Environment& variables,
                        std::vector<Credential>& credentials);

// The .yarnrc.yml of Yarn 2 and later. One that does not parse comes out empty.
std::string BrokerYarn(const std::string& text, const Environment& variables,
                       std::vector<Credential>& credentials);

// For text that holds index URLs with logins: pip.conf, uv.toml, or a variable's value.
// `servers` gets every URL.
std::string BrokerUrls(std::string_view text, std::vector<Credential>& credentials,
                       std::vector<Url>& servers);

// Keeps only the machines among `servers`, since the file holds logins of every kind.
std::string BrokerNetrc(std::string_view text, const std::vector<Url>& servers,
                        std::vector<Credential>& credentials);

// Maven's settings.xml.
std::string BrokerMaven(std::string_view text, const Environment& variables,
                        std::vector<Credential>& credentials);

// Cargo's credentials.toml; `config` is its config.toml, which says where each registry is.
std::string BrokerCargo(std::string_view text, std::string_view config,
                        std::vector<Credential>& credentials);

// Nothing for a machine that is not named: the `default` entry does not count.
Login NetrcLogin(std::string_view text, std::string_view machine);

}  // namespace agentjail
