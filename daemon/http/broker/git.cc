// credentials.git and credentials.gh.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/host/user_programs.h"
#include "daemon/http/broker/settings_files.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/tls/trust.h"
#include "policy/secrets/environment.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

constexpr char kGitHub[] = "github.com";

// The broker's token serves git's own protocol, not the rest of the host's API.
constexpr const char* kGitPaths[] = {"*/info/refs", "*/git-upload-pack", "*/git-receive-pack",
                                     "*/info/lfs/*", "*/gitlab-lfs/objects/*"};

// GIT_CONFIG_COUNT would not do: agents drop variables with KEY in their name from their shells,
// and git refuses to start with a part of that set.
void AddGitSetting(Spec& spec, const std::string& key, const std::string& value) {
  std::string& settings = spec.environment["GIT_CONFIG_PARAMETERS"];
  if (HoldsSecret(settings)) settings.clear();
  std::string setting = key + "=" + value;
  ReplaceEach(setting, "'", "'\\''");
  settings += (settings.empty() ? "'" : " '") + setting + "'";
}

std::string HelperThatAnswers(const std::string& command) {
  return "!f() { test \"$1\" != get || " + command + "; }; f";
}

std::string GhVariable(const Spec& spec, std::string_view host) {
  const bool enterprise = host != kGitHub && !host.ends_with(".ghe.com");
  if (host != kGitHub && Lookup(spec.launch_environment, "GH_HOST") != host) return {};
  for (const std::string prefix : {"GH_", "GITHUB_"}) {
    const std::string name = prefix + (enterprise ? "ENTERPRISE_TOKEN" : "TOKEN");
    const std::string_view token = Trim(Lookup(spec.launch_environment, name));
    if (!token.empty()) return std::string(token);
  }
  return {};
}

// The addresses in a git config or credentials file: each word that is an https URL.
void AddHttpsHosts(std::string text, std::set<std::string>& hosts) {
  std::ranges::replace_if(
      text, [](char c) { return c == '"' || c == '=' || (c >= 0 && c <= ' '); }, ' ');
  for (const std::string_view word : Split(text, ' ')) {
    std::string written(word);
    ReplaceEach(written, "%3a", ":");  // As git stores a port.
    const auto url = ParseUrl(written);
    if (url && url->tls) hosts.insert(FormatHostPort(url->host, url->port));
  }
}

// Which hosts a helper knows cannot be asked, so these are the ones that the user named anywhere.
std::set<std::string> GitHosts(const Spec& spec, const Host& host) {
  std::set<std::string> hosts = {"github.com:443", "gitlab.com:443"};
  const std::string config = ConfigHome(spec) + "/git";
  for (const std::string& path :
       {spec.home + "/.gitconfig", config + "/config", spec.home + "/.git-credentials",
        config + "/credentials", spec.project + "/.git/config"}) {
    AddHttpsHosts(ReadSettingsFile(host, path).value_or(""), hosts);
  }
  const NetworkPolicy& network = spec.policy->network;
  for (const Entries& entries : {network.extra_hosts, network.allowed_hosts.value_or(Entries())}) {
    for (const Entry& entry : entries) {
      const auto pattern = TryParseHostPattern(entry.value);
      if (!pattern || pattern->wildcard) continue;
      hosts.insert(FormatHostPort(pattern->host, pattern->port.value_or(443)));
    }
  }
  return hosts;
}

void CheckHelpers(const Spec& spec, const Host& host) {
  const std::string settings = AskOutside(spec, host, {"git", "config", "--list"});
  for (const std::string_view line : Split(settings, '\n')) {
    const size_t at = line.find(".helper=");
    if (!line.starts_with("credential.") || at == line.npos) continue;
    std::string command = std::string(line.substr(at + 8));
    if (command.starts_with("store") || command.starts_with("cache")) continue;  // Only data.
    std::ranges::replace_if(
        command, [](char c) { return c == '!' || c == '"' || c == '\''; }, ' ');
    for (const std::string_view word : Split(command, ' ')) {
      const std::string path = ExpandHome(word, spec.home);
      if (path.starts_with('/') && !path.starts_with("/dev/") &&
          SandboxControls(spec, host, path)) {
        throw UserError("the credential helper uses " + path + ", which the sandbox can write");
      }
    }
  }
}

Login AskGit(const Spec& spec, const Host& host, const std::string& server) {
  CheckHelpers(spec, host);
  const std::string answer =
      AskOutside(spec, host, {"git", "-c", "core.askPass=", "credential", "fill"},
                 "protocol=https\nhost=" + server + "\n\n");
  Login login;
  for (const std::string_view line : Split(answer, '\n')) {
    if (line.starts_with("username=")) login.user = line.substr(9);
    if (line.starts_with("password=")) login.secret = line.substr(9);
  }
  return login;
}

Login FetchGitLogin(const Spec& spec, const Host& host, const HostPort& server) {
  const std::string name = FormatHostPort(server.host, server.port);
  std::string problem = "it has no password";
  try {
    Login login = AskGit(spec, host, name);
    if (!login.secret.empty()) return login;
  } catch (const UserError& error) {
    problem = error.what();
  }
  const std::string netrc = ReadSettingsFile(host, spec.home + "/.netrc").value_or("");
  if (Login login = NetrcLogin(netrc, server.host); !login.secret.empty()) return login;
  if (std::string token = GhVariable(spec, server.host); !token.empty()) {
    return {"x-access-token", std::move(token)};
  }
  throw UserError(problem + "; log in to " + name + " with git outside the sandbox");
}

// gh's hosts, each with its token, or "" where the keyring holds that.
std::map<std::string, std::string> GhLogins(const Spec& spec, const Host& host,
                                            const std::string& directory) {
  std::map<std::string, std::string> logins;
  const std::string path = directory + "/hosts.yml";
  try {
    for (const auto& item : YAML::Load(ReadSettingsFile(host, path).value_or(""))) {
      const auto name = NormalizeHost(item.first.as<std::string>());
      if (name && item.second.IsMap())
        logins[*name] = item.second["oauth_token"].as<std::string>("");
    }
  } catch (const YAML::Exception&) {
    throw UserError(path + " is not as gh writes it; run `gh auth login`, or unset credentials.gh");
  }
  for (const auto name : {std::string_view(kGitHub), Lookup(spec.launch_environment, "GH_HOST")}) {
    std::string token = GhVariable(spec, name);
    if (!token.empty() && NormalizeHost(name)) logins[std::string(name)] = std::move(token);
  }
  return logins;
}

}  // namespace

void BrokerGit(Preparation& preparation, Credentials& credentials) {
  Spec& spec = preparation.spec;
  const Host& host = preparation.host;
  if (!spec.policy->credentials.git) {
    AddGitSetting(spec, "credential.helper",
                  HelperThatAnswers("echo agentjail: your git credentials are outside the sandbox. "
                                    "To use them, set credentials.git to true in the policy >&2"));
    return;
  }
  AddGitSetting(spec, "credential.helper", "");  // The user's helpers run outside.
  for (const std::string& text : GitHosts(spec, host)) {
    auto server = ParseHostPort(text);
    if (!server) continue;
    const HostPattern pattern{.host = server->host, .port = server->port};
    if (server->port == 443) server->port.reset();
    const std::string name = FormatHostPort(server->host, server->port);
    Credential credential{.origin = Credential::Origin::kGit,
                          .name = "git's login for " + name,
                          .placeholder = MakePlaceholder("git " + name),
                          .hosts = {pattern},
                          .paths = {std::begin(kGitPaths), std::end(kGitPaths)}};
    credential.fetch = [&host, server = *server](const Spec& live) {
      return FetchGitLogin(live, host, server);
    };
    AddGitSetting(
        spec, "credential.https://" + name + ".helper",
        HelperThatAnswers("printf '%s\\n' username=agentjail password=" + credential.placeholder));
    credentials.push_back(std::move(credential));
  }
}

void BrokerGh(Preparation& preparation, Credentials& credentials) {
  Spec& spec = preparation.spec;
  const Host& host = preparation.host;
  if (!spec.policy->credentials.gh) return;
  std::string directory(Lookup(spec.launch_environment, "GH_CONFIG_DIR"));
  if (!directory.starts_with('/')) directory = ConfigHome(spec) + "/gh";
  const auto logins = GhLogins(spec, host, directory);
  if (logins.empty()) {
    spec.notices.emplace_back(
        "credentials.gh is on, but gh has no login; run `gh auth login` outside");
  }

  std::string hosts_file;
  for (const auto& [name, token] : logins) {
    Credential credential{.origin = Credential::Origin::kGh,
                          .name = "gh's login for " + name,
                          .placeholder = MakePlaceholder("gh " + name, token),
                          .login = {.secret = token},
                          .hosts = {{name}, {"api." + name}, {"uploads." + name}}};
    if (token.empty()) {
      credential.fetch = [&host, name = name](const Spec& live) {
        const std::string answer =
            AskOutside(live, host, {"gh", "auth", "token", "--hostname", name});
        return Login{.secret = std::string(Trim(answer))};
      };
    }
    hosts_file +=
        name + ":\n  git_protocol: https\n  oauth_token: " + credential.placeholder + "\n";
    for (const char* variable : {"GH_TOKEN", "GITHUB_TOKEN"}) {
      const bool wanted =
          variable == std::string_view("GH_TOKEN") || spec.environment.contains(variable);
      if (name == kGitHub && wanted && !IsPassedThrough(spec.policy->secrets, variable)) {
        spec.environment[variable] = credential.placeholder;
      }
    }
    credentials.push_back(std::move(credential));
  }

  // Without the version, gh would migrate the directory, which is read-only.
  std::string config = ReadSettingsFile(host, directory + "/config.yml").value_or("");
  if (HoldsSecret(config)) config.clear();
  if (("\n" + config).find("\nversion:") == config.npos) config += "\nversion: \"1\"\n";
  const std::string inside = JoinPath(kInsideDirectory, "gh");
  ShowText(spec, inside + "/config.yml", config, "credentials.gh");
  ShowText(spec, inside + "/hosts.yml", hosts_file, "credentials.gh");
  spec.environment["GH_CONFIG_DIR"] = inside;
}

}  // namespace agentjail
