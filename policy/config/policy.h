#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace agentjail {

class RuleSet;
class Settings;

// Later ones win.
enum class Layer { kBuiltIn, kUser, kProject, kEnvironment, kFlag, kManaged };

// One item of a list, and where it was written.
struct Entry {
  std::string value;
  std::string source = "built-in";  // Such as "~/.agentjail/policy.yaml:4".
  Layer layer = Layer::kBuiltIn;
};
using Entries = std::vector<Entry>;

struct FilePolicy {
  // As written: `~` and `$HOME` are not yet expanded, and a relative path starts at the project.
  Entries read_only;
  Entries read_write;  // With `extra_allow`.
  Entries deny;
  Entries extra_deny;  // Denies writes only.
  Entries sockets;
  Entries devices;
  bool private_tmp = false;
};

// An item of `network.rules`: the requests that a host may get. An empty list sets no limit.
struct HttpRule {
  std::string host;
  std::vector<std::string> methods;
  std::vector<std::string> paths;  // Prefixes.
  std::string source;
};

struct NetworkPolicy {
  enum class Outbound { kNone, kAllowlist, kOpen };
  Outbound outbound = Outbound::kAllowlist;
  std::optional<Entries> allowed_hosts;  // If set, even empty, replaces the built-in list.
  Entries extra_hosts;
  Entries blocked_hosts;
  std::vector<Entries> managed_hosts;  // Ceilings: a host must also be on each of these.
  bool local = false;
  std::vector<uint16_t> host_ports;
  bool publish_auto = true;
  std::vector<uint16_t> publish;  // When it is a list instead of `auto`.
  bool ask_unlisted = false;
  std::optional<std::string> proxy;  // Unset: the launch's HTTPS_PROXY. Empty: none.
  std::string ca_file;               // More roots that upstream servers may chain to.
  bool capture_gateway = true;
  bool tunnel = false;
  bool tunnel_mitm = true;
  bool netproxy = false;
  Entries tunnel_passthrough;
  std::vector<HttpRule> rules;
};

// An item of `credentials` in its list form, or of `credentials.bindings`.
struct CredentialBinding {
  std::string id;
  std::string env_var;
  std::string source;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_methods;
  std::vector<std::string> allowed_paths;
  std::string injection_type;
  std::string injection_header;
  std::string injection_scheme;
};

struct CredentialPolicy {
  bool git = false;
  bool gh = false;
  bool ssh_agent = false;  // Or `capabilities.git_ssh`.
  bool keychain = false;
  std::vector<CredentialBinding> bindings;
};

struct SecretPolicy {
  Entries env_blocklist = {{"AWS_ACCESS_KEY_ID"},  {"AWS_SECRET_ACCESS_KEY"}, {"AWS_SESSION_TOKEN"},
                           {"AWS_SECURITY_TOKEN"}, {"AWS_DELEGATION_TOKEN"},  {"PGPASSWORD"},
                           {"REDIS_PASSWORD"},     {"GITHUB_TOKEN"},          {"ANTHROPIC_API_KEY"},
                           {"OPENAI_API_KEY"}};
  bool strip_on_launch = true;
  Entries env_passthrough;
};

struct McpServerPolicy {
  std::vector<std::string> allowed_tools;
  std::vector<std::string> blocked_tools;
  std::vector<std::string> ask_tools;
};

struct McpPolicy {
  Entries allowed;
  Entries blocked = {{"*stripe*"}, {"*payment*"}, {"*billing*"}, {"*twilio*"}, {"*sendgrid*"}};
  std::map<std::string, McpServerPolicy> servers;
  std::vector<Entries> managed_allowed;  // Ceilings: a server must also match each of these.
};

struct SkillPolicy {
  Entries allowed;
  Entries blocked;
  Entries ask;
  std::vector<Entries> managed_allowed;  // Ceilings: a skill must also match each of these.
};

// All layers, combined. A default-constructed one is the built-in policy, less its rule packs.
struct Policy {
  struct {
    bool enabled = true;
    bool required = false;
    bool allow_bypass = true;
  } sandbox;
  FilePolicy file;
  NetworkPolicy network;
  CredentialPolicy credentials;
  SecretPolicy secrets;
  McpPolicy mcp;
  SkillPolicy skills;
  Entries blocked_commands;  // `commands.extra_block`: RE2 patterns.
  Entries blocked_web;       // `web.blocked`.
  Entries disabled_rules;
  Entries enabled_rules;                      // Opt-in rules that are on.
  std::optional<Entries> permish_safe_flags;  // `permish.safe_flags`; unset for the default.
  std::map<std::string, std::vector<std::string>> outside;  // `subprocesses.outside`.
  bool monitor = false;                                     // `enforcement: monitor`.
  std::string daemon_unreachable = "deny";
  struct {
    bool clipboard_images = false;
    bool editor = false;
  } desktop;
  struct {
    bool enabled = false;
    std::string kubernetes_namespace;
    std::string image;
  } cloud;
  struct {
    int max_age_days = 30;
    int max_megabytes = 1024;
  } audit;

  std::shared_ptr<const RuleSet> rules;      // The built-in packs and the user's.
  std::shared_ptr<const Settings> settings;  // Each key's value, and where it came from.
  std::vector<std::string> files;            // The policy files that were read.
  std::vector<std::string> notices;  // Keys that are not enforced, grants that were skipped.
};

}  // namespace agentjail
