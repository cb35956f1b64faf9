// Package managers' settings. Only the user's own count: a project's could name any host.
#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/settings_files.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/tls/trust.h"
#include "policy/secrets/environment.h"

namespace agentjail {
namespace {

constexpr const char* kIndexVariables[] = {
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX",
    "UV_INDEX_URL",  "UV_EXTRA_INDEX_URL",  "UV_DEFAULT_INDEX",
    "GOPROXY",       "npm_config_registry", "NPM_CONFIG_REGISTRY"};

class RegistrySettings {
 public:
  RegistrySettings(Preparation& preparation, Credentials& credentials)
      : spec_(preparation.spec), host_(preparation.host), credentials_(credentials) {}

  void Broker() {
    const Environment& variables = spec_.launch_environment;
    Rewrite(Moved({"NPM_CONFIG_USERCONFIG", "npm_config_userconfig"}, ".npmrc"),
            [&](const std::string& text) { return BrokerNpmrc(text, variables, credentials_); });
    Rewrite(spec_.home + "/.yarnrc.yml",
            [&](const std::string& text) { return BrokerYarn(text, variables, credentials_); });
    Rewrite(spec_.home + "/.m2/settings.xml",
            [&](const std::string& text) { return BrokerMaven(text, variables, credentials_); });
    const std::string cargo = Moved({"CARGO_HOME"}, ".cargo");
    Rewrite(cargo + "/credentials.toml", [&](const std::string& text) {
      const auto config = ReadSettingsFile(host_, cargo + "/config.toml");
      return BrokerCargo(text, config.value_or(""), credentials_);
    });
    BrokerIndexes();
  }

 private:
  std::string Moved(std::initializer_list<const char*> variables, const char* usual) const {
    for (const char* variable : variables) {
      const std::string_view path = Lookup(spec_.launch_environment, variable);
      if (path.starts_with('/')) return NormalizePath(path);
    }
    return JoinPath(spec_.home, usual);
  }

  template <typename Rewriter>
  void Rewrite(const std::string& path, const Rewriter& rewriter) {
    const auto text = ReadSettingsFile(host_, path);
    if (!text || IsAgentWritable(path)) return;
    ShowText(spec_, path, rewriter(*text), "your settings, less their secrets");
  }

  // Whoever writes the file chooses where ${TOKEN} goes. HOME keeps its own rules anywhere.
  bool IsAgentWritable(const std::string& path) const {
    const std::string real = ResolvePath(host_, path).path;
    if (Contains(spec_.home, path)) {
      return Contains(spec_.project, path) && !Contains(spec_.project, spec_.home);
    }
    return Contains(spec_.project, real) || Contains("/tmp", real);
  }

  void BrokerIndexes() {
    std::vector<Url> servers;
    const auto broker = [&](std::string_view text) {
      return BrokerUrls(text, credentials_, servers);
    };
    for (const char* name : kIndexVariables) {
      const auto variable = spec_.environment.find(name);
      if (variable == spec_.environment.end() || IsPassedThrough(spec_.policy->secrets, name))
        continue;
      if (std::string shown = broker(variable->second); !shown.empty()) variable->second = shown;
    }
    const std::string config = ConfigHome(spec_);
    for (const std::string& path :
         {Moved({"PIP_CONFIG_FILE"}, ".pip/pip.conf"), config + "/pip/pip.conf",
          config + "/uv/uv.toml", config + "/go/env"}) {
      Rewrite(path, broker);
    }
    if (servers.empty()) return;
    const std::string netrc = Moved({"NETRC"}, ".netrc");
    const std::string logins =
        IsAgentWritable(netrc) ? "" : ReadSettingsFile(host_, netrc).value_or("");
    const std::string shown = BrokerNetrc(logins, servers, credentials_);
    if (!shown.empty()) ShowText(spec_, netrc, shown, "your settings, less their secrets");
  }

  Spec& spec_;
  const Host& host_;
  Credentials& credentials_;
};

}  // namespace

void BrokerRegistries(Preparation& preparation, Credentials& credentials) {
  RegistrySettings(preparation, credentials).Broker();
}

}  // namespace agentjail
