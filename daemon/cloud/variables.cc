// The variables and credentials that go along.
#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/percent.h"
#include "base/pod_layout.h"
#include "base/text.h"
#include "daemon/cloud/plan.h"
#include "daemon/http/broker/sources.h"
#include "policy/files/git_layout.h"
#include "policy/network/upstream_proxy.h"
#include "policy/secrets/environment.h"

namespace agentjail::cloud {
namespace {

// They describe this machine, this shell or this terminal, or are in the policy already.
constexpr std::string_view kVariablesOfThisMachine[] = {
    "_",        "AGENTJAIL_*", "BASH_*", "BROWSER",  "COLUMNS",     "CONDA_*",
    "DBUS_*",   "DISPLAY",     "DYLD_*", "ENV",      "GIT_CONFIG*", "HOME",
    "HOSTNAME", "KUBE*",       "LANG",   "LANGUAGE", "LC_*",        "LD_*",
    "LINES",    "LOGNAME",     "NVM_*",  "OLDPWD",   "*PATH",       "PROMPT_COMMAND",
    "PS[0-4]",  "PWD",         "SHELL",  "SHLVL",    "SSH_*",       "STY",
    "SUDO_*",   "TERM",        "TERM_*", "TMPDIR",   "TMUX*",       "USER",
    "VSCODE_*", "WAYLAND_*",   "WSL*",   "XDG_*",    "XPC_*",       "__CF*"};

bool IsPortable(std::string_view name, std::string_view value) {
  const auto covers = [&](std::string_view glob) { return GlobMatch(glob, name); };
  return !value.starts_with('/') && !value.starts_with('~') &&
         std::ranges::none_of(kVariablesOfThisMachine, covers);
}

// Finds each credential as the broker would, and hands it to the pod's broker.
class CredentialPacker {
 public:
  CredentialPacker(Preparation& preparation, v1::CloudLaunch& launch)
      : preparation_(preparation), spec_(preparation.spec), launch_(launch) {}

  void Pack() {
    Credentials found;
    BrokerGit(preparation_, found);
    BrokerGh(preparation_, found);
    BrokerBindings(preparation_, found);
    for (const Credential& credential : found) {
      try {
        if (credential.origin == Credential::Origin::kGit) PackGit(credential);
        if (credential.origin == Credential::Origin::kGh) PackGh(credential);
        if (credential.origin == Credential::Origin::kBinding) {
          PackVariable(credential, credential.name);
        }
      } catch (const UserError& error) {
        launch_.add_notices(credential.name + " does not go along: " + error.what());
      }
    }
    if (!git_logins_.empty()) Put(launch_.mutable_secret_files(), pod::kGitLoginsKey, git_logins_);
  }

 private:
  Login LoginOf(const Credential& credential) const {
    return credential.fetch ? credential.fetch(spec_) : credential.login;
  }

  void PackVariable(const Credential& credential, const std::string& variable) {
    Put(launch_.mutable_secret_variables(), variable, LoginOf(credential).secret);
    launch_.add_credentials(credential.name);
  }

  void PackGh(const Credential& credential) {
    if (credential.hosts[0].host != "github.com") throw UserError("only github.com's does");
    PackVariable(credential, "GH_TOKEN");
  }

  // Only for the hosts that the project's own remotes name.
  void PackGit(const Credential& credential) {
    const HostPattern& host = credential.hosts[0];
    const std::string server =
        FormatHostPort(host.host, host.port == 443 ? std::nullopt : host.port);
    const std::optional<GitLayout> git = ReadGitLayout(preparation_.host, spec_.project);
    if (!git) return;
    const std::string config =
        ReadSettingsFile(preparation_.host, git->common_directory + "/config").value_or("");
    const auto names = [&](const char* before) {
      return config.find(before + server + "/") != config.npos;
    };
    if (!names("https://") && !names("@")) return;
    const Login login = LoginOf(credential);
    git_logins_ += "https://" + PercentEncode(login.user) + ":" + PercentEncode(login.secret) +
                   "@" + server + "\n";
    launch_.add_credentials(credential.name);
  }

  Preparation& preparation_;
  const Spec& spec_;
  v1::CloudLaunch& launch_;
  std::string git_logins_;
};

}  // namespace

void AddVariables(Spec spec, v1::CloudLaunch& launch) {
  spec.notices.clear();
  RemoveProxyVariables(spec.environment);
  // A binding's source may have a name that does not look secret.
  for (const CredentialBinding& binding : spec.policy->credentials.bindings) {
    spec.environment.erase(binding.env_var);
    if (binding.source.starts_with("env:")) spec.environment.erase(binding.source.substr(4));
  }
  FilterEnvironment(spec);
  launch.mutable_notices()->Add(spec.notices.begin(), spec.notices.end());
  std::vector<std::string> keys;
  for (const std::string& name : spec.provider.key_variables) {
    const std::string key(Trim(Lookup(spec.launch_environment, name)));
    spec.environment.erase(name);
    if (key.empty()) continue;
    Put(launch.mutable_login()->mutable_variables(), name, key);
    launch.mutable_login()->add_sources(name);
    keys.push_back(key);
  }
  for (const auto& variable : spec.environment) {
    const auto& [name, value] = variable;
    const bool named = IsPassedThrough(spec.policy->secrets, name);
    const auto is_copied = [&](const std::string& key) {
      return key.size() >= 16 && variable.second.find(key) != std::string::npos;
    };
    if (!named && (!IsPortable(name, value) || std::ranges::any_of(keys, is_copied))) continue;
    Put(named ? launch.mutable_secret_variables() : launch.mutable_variables(), name, value);
    if (named) launch.add_credentials(name);
  }
}

void AddCredentials(Spec spec, const Host& host, AuditSink& audit, v1::CloudLaunch& launch) {
  spec.notices.clear();
  Preparation preparation{.spec = spec, .host = host, .audit = audit, .describe_only = true};
  CredentialPacker(preparation, launch).Pack();
  launch.mutable_notices()->Add(spec.notices.begin(), spec.notices.end());
}

}  // namespace agentjail::cloud
