#include <algorithm>

#include "base/path.h"
#include "base/session_names.h"
#include "base/text.h"
#include "policy/files/built_in.h"
#include "policy/files/macos_paths.h"

namespace agentjail {
namespace {

constexpr size_t kMaxListed = 4096;

// In HOME. A copy beside one, such as `.netrc.bak`, is hidden with it.
constexpr std::string_view kSecrets[] = {
    // Keys and cloud logins.
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".minikube", ".password-store",
    ".vault-token", ".terraformrc", ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json", ".databrickscfg", ".s3cfg", ".boto", ".fly/config.yml",
    ".local/share/keyrings", ".local/share/kwalletd",
    // Tokens of registries, forges and databases.
    ".netrc", ".authinfo", ".git-credentials", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass",
    ".my.cnf", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    ".composer/auth.json", ".huggingface", ".cache/huggingface/token", ".env",
    // What people typed, and what browsers keep.
    ".bash_history", ".zsh_history", ".python_history", ".node_repl_history", ".psql_history",
    ".mysql_history", ".local/share/fish/fish_history", ".mozilla", ".thunderbird", ".var/app",
    ".Xauthority", ".claude.json"};

// They hold logins, but an agent's program may be installed there too. The launched agent's
// profile opens its own.
constexpr std::string_view kAgentDirectories[] = {".claude", ".codex", ".copilot", ".cursor",
                                                  ".gemini"};

// In ~/.config.
constexpr std::string_view kConfigSecrets[] = {"gh",
                                               "hub",
                                               "glab-cli",
                                               "gcloud",
                                               "doctl",
                                               "hcloud",
                                               "rclone",
                                               "op",
                                               "sops",
                                               "containers",
                                               "helm",
                                               "netlify",
                                               "stripe",
                                               "github-copilot",
                                               "configstore",
                                               "git/credentials",
                                               "composer/auth.json",
                                               "pypoetry/auth.toml",
                                               "google-chrome",
                                               "chromium",
                                               "BraveSoftware",
                                               "Code",
                                               "Slack",
                                               "cursor"};
constexpr std::string_view kSafeConfig[] = {"git",  "fontconfig", "go/env", "ruff",   "ripgrep",
                                            "bat",  "fd",         "black",  "flake8", "clangd",
                                            "mise", "rustfmt",    "nvim",   "fish"};

bool IsCopyOfSecret(std::string_view name) {
  return std::ranges::any_of(kSecrets, [&](std::string_view secret) {
    return name.size() > secret.size() && name.starts_with(secret) &&
           std::string_view(".~_-").find(name[secret.size()]) != std::string_view::npos;
  });
}

bool IsPrivateKeyName(std::string_view name) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem",
                                              "*.key", "*.p12", "*.pfx", "*.ppk", "*.kdbx"},
      [&](std::string_view pattern) { return GlobMatch(pattern, name); });
}

ResolvedPath Hide(RuleBuilder& rules, const std::string& path, PathRule rule) {
  ResolvedPath resolved = ResolvePath(rules.host(), path);
  // A history that is linked to /dev/null, or a key's link to a system file, hides nothing.
  const bool harmless = !resolved.links.empty() && IsSystemPath(resolved.path) &&
                        !Contains(rules.spec().home, resolved.path);
  if (harmless || Contains(resolved.path, rules.spec().home)) return {};
  rules.Add(std::move(rule), resolved);
  return resolved;
}

// Keys are often kept elsewhere and linked in, one by one.
void HideWithLinkedContent(RuleBuilder& rules, const std::string& path, PathClass path_class) {
  const ResolvedPath hidden = Hide(rules, path, {.path_class = path_class});
  if (hidden.kind != NodeKind::kDirectory) return;
  for (const DirectoryEntry& entry : rules.host().List(hidden.path, kMaxListed)) {
    if (entry.kind != NodeKind::kSymlink) continue;
    const ResolvedPath target = ResolvePath(rules.host(), JoinPath(hidden.path, entry.name));
    if (target.kind == NodeKind::kSocket || Contains(target.path, rules.spec().project)) continue;
    Hide(rules, JoinPath(hidden.path, entry.name), {.path_class = path_class});
  }
}

}  // namespace

void HideSecrets(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  const PathRule secret{.path_class = PathClass::kSecret};
  for (const std::string_view name : kSecrets) {
    HideWithLinkedContent(rules, rules.InHome(name), PathClass::kSecret);
  }
  for (const std::string_view name : kAgentDirectories) {
    Hide(rules, rules.InHome(name), {.path_class = PathClass::kSecret, .holds_tools = true});
  }
  const std::string config = rules.FromVariable("XDG_CONFIG_HOME", ".config");
  for (const std::string_view name : kConfigSecrets) {
    HideWithLinkedContent(rules, JoinPath(config, name), PathClass::kSecret);
  }
  for (const DirectoryEntry& entry : rules.host().List(spec.home, kMaxListed)) {
    if (IsCopyOfSecret(entry.name) || IsPrivateKeyName(entry.name)) {
      Hide(rules, rules.InHome(entry.name), secret);
    }
  }
  for (const std::string_view variable :
       {"GNUPGHOME", "KUBECONFIG", "DOCKER_CONFIG", "GH_CONFIG_DIR", "NETRC", "XAUTHORITY",
        "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "PASSWORD_STORE_DIR"}) {
    for (const std::string_view path : Split(Lookup(spec.launch_environment, variable), ':')) {
      if (path.starts_with('/') && !Contains(path, spec.project)) {
        Hide(rules, std::string(path), secret);
      }
    }
  }
  const std::string tickets = "/tmp/krb5cc_" + std::to_string(spec.uid);
  if (rules.host().Stat(tickets).kind == NodeKind::kFile) Hide(rules, tickets, secret);
  if (spec.macos) HideMacosSecrets(rules);
}

void HideConfigDirectory(RuleBuilder& rules) {
  const PathRule hidden{.path_class = PathClass::kSecret, .holds_tools = true};
  const std::string config = rules.FromVariable("XDG_CONFIG_HOME", ".config");
  Hide(rules, rules.InHome(".config"), hidden);
  Hide(rules, config, hidden);
  for (const std::string_view name : kSafeConfig) {
    rules.Reveal(JoinPath(config, name), PathClass::kHome);
  }
}

void ProtectSelf(RuleBuilder& rules) {
  Spec& spec = rules.spec();
  // Without mounts, what the sandbox has of its own lies there. No policy can make such a rule.
  const std::string copy = SessionCopy(spec.state_directory, spec.session);
  spec.files.EraseBeneath(spec.state_directory, [&](const PathRule& rule) {
    const bool in_copy = !spec.session.empty() && Contains(copy, rule.path);
    if (rule.backing == Backing::kOtherPath && rule.content == rule.path) return false;
    return (rule.backing == Backing::kHost && !in_copy) || !ConfinedInPlace(spec.tier);
  });
  rules.KeepLinks(ResolvePath(rules.host(), rules.InHome(".agentjail")),
                  {.shown = false, .pinned = true});
  HideWithLinkedContent(rules, spec.state_directory, PathClass::kSelf);
  for (const std::string_view name :
       {"agentjail", "agentjail-daemon", "agentjailctl", "agentjail-hook", "agentjail-shield",
        "agentjail-browser", "agentjail-netproxy", "permish"}) {
    const std::string program = JoinPath(spec.program_directory, name);
    if (rules.host().Stat(program).kind != NodeKind::kAbsent) {
      rules.Protect(program, PathClass::kSelf);
    }
  }
  for (const std::string& file : spec.policy->files) {
    const ResolvedPath resolved = ResolvePath(rules.host(), ExpandHome(file, spec.home));
    // One that is part of the project must stay readable, or git would see it as changed.
    const bool readable = Contains(spec.project, resolved.path) || IsSystemPath(resolved.path);
    rules.Add({.access = readable ? Access::kRead : Access::kNone,
               .path_class = PathClass::kSelf,
               .limit_only = true},
              resolved);
  }
}

}  // namespace agentjail
