#include "policy/config/schema.h"

#include <algorithm>

#include "base/text.h"
#include "policy/config/policy.h"
#include "policy/config/spelling.h"
#include "policy/network/judge_host.h"

namespace agentjail {
namespace {

using enum Key::Role;
using enum Key::Trait;

Shape StrictWhen(bool strict) {
  return {.type = Shape::Type::kBool,
          .words = {strict ? "true" : "false", strict ? "false" : "true"}};
}
Shape OneOf(std::vector<std::string> words) {
  return {.type = Shape::Type::kChoice, .words = std::move(words)};
}
Shape Text(std::string (*spell)(std::string_view) = SpellName) { return {.normalize = spell}; }
Shape Whole(int minimum, int maximum) {
  return {.type = Shape::Type::kInteger, .minimum = minimum, .maximum = maximum};
}
Shape UpTo(int maximum) { return {.type = Shape::Type::kNumber, .maximum = maximum}; }
Shape ListOf(Shape item, std::vector<std::string> words = {}) {
  return {.type = Shape::Type::kList, .words = std::move(words), .children = {std::move(item)}};
}
Shape MapOf(Shape item) { return {.type = Shape::Type::kMap, .children = {std::move(item)}}; }
Shape RecordOf(std::vector<Shape> fields) {
  return {.type = Shape::Type::kRecord, .children = std::move(fields)};
}
Shape Field(std::string name, Shape shape) {
  shape.field = std::move(name);
  return shape;
}
Shape Required(Shape shape) {
  shape.required = true;
  return shape;
}

const Shape& Paths() {
  static const Shape shape = ListOf({.normalize = SpellPath, .any_length = true});
  return shape;
}

std::string AsYamlList(const std::vector<std::string>& values) {
  std::vector<std::string> quoted(values.size());
  std::ranges::transform(values, quoted.begin(), [](const auto& value) { return ToYaml(value); });
  return "[" + Join(quoted, ", ") + "]";
}

std::string AsYamlList(const Entries& entries) {
  std::vector<std::string> values(entries.size());
  std::ranges::transform(entries, values.begin(), &Entry::value);
  return AsYamlList(values);
}

std::vector<Key> SandboxKeys() {
  return {
      {"sandbox.enabled", kSwitch, StrictWhen(true), "true", "Confine what is launched"},
      {"sandbox.required", kSwitch, StrictWhen(true), "false",
       "Run nothing where the sandbox cannot be enforced"},
      {"sandbox.allow_bypass", kSwitch, StrictWhen(false), "true",
       "A sandbox may ask a person to run one command outside"},
      {"enforcement", kSwitch, OneOf({"enforce", "monitor"}), "enforce",
       "monitor records what the hook and the host allowlist would refuse, and lets it pass"},
      {"daemon_unreachable", kSwitch, OneOf({"deny", "degraded", "allow"}), "deny",
       "What the hook answers when no daemon does"},
      {"file.read_only", kGrants, Paths(), "", "Paths that can be read and not written"},
      {"file.read_write", kGrants, Paths(), "", "Paths that can be written"},
      {"file.deny", kDenials, Paths(), "", "Paths that can be neither read nor written"},
      {"file.extra_deny", kDenials, Paths(), "", "Paths that cannot be written"},
      {"file.sockets", kGrants, Paths(), "", "The host's Unix sockets that can be used"},
      {"file.devices", kGrants, Paths(), "", "Devices that can be used, such as a GPU"},
      {"file.tmp", kSwitch, OneOf({"private", "shared"}), "shared", "Whose /tmp the sandbox sees"},
      {"subprocesses.outside", kGrants, MapOf(Required(ListOf(Text(nullptr)))), "",
       "MCP and language servers that run outside: a name and its fixed command"},
      {"desktop.clipboard_images", kSwitch, StrictWhen(false), "false", "Pasting images"},
      {"desktop.editor", kSwitch, StrictWhen(false), "false", "The connection to an editor"},
  };
}

std::vector<Key> NetworkKeys() {
  const Shape hosts = ListOf(Text(SpellHost));
  const Shape rule = RecordOf({Field("host", Required(Text(SpellHost))),
                               Field("methods", ListOf(Text(SpellMethod))),
                               Field("paths", ListOf(Text(SpellUrlPath)))});
  return {
      {"network.outbound", kSwitch, OneOf({"none", "allowlist", "open"}), "allowlist",
       "Which internet hosts can be reached"},
      {"network.allowed_hosts", kAllowlist, hosts, AsYamlList(BuiltInHosts()),
       "Replaces the built-in allowlist", kEmptyCounts | kPatterns},
      {"network.extra_hosts", kGrants, hosts, "", "Adds to the allowlist", kManagedAdds},
      {"network.blocked_hosts", kDenials, hosts, "", "Hosts that are always refused"},
      {"network.unlisted", kSwitch, OneOf({"deny", "ask"}), "deny",
       "ask holds a connection to an unlisted host for a person"},
      {"network.local", kSwitch, StrictWhen(false), "false", "The LAN and the host's loopback"},
      {"network.host_ports", kGrants, ListOf(Whole(1, 65535)), "",
       "Ports of the host's loopback that can be reached"},
      {"network.publish", kAllowlist, ListOf(Whole(1, 65535), {"auto", "none"}), "",
       "Ports inside that are shown on the host's loopback", kOpenIfUnset | kEmptyCounts},
      {"network.proxy", kFixed, Text(SpellProxy), "",
       "The upstream proxy, or none; by default the launch's HTTPS_PROXY"},
      {"network.ca_file", kFixed, Text(SpellHomeOrAbsolutePath), "",
       "More certificate authorities for upstream servers"},
      {"network.capture_gateway", kSwitch, StrictWhen(true), "true",
       "Record the agent's model calls"},
      {"network.tunnel", kSwitch, StrictWhen(true), "false", "Record every request, as --tunnel"},
      {"network.tunnel_mitm", kSwitch, StrictWhen(true), "true", "Decrypt TLS in the tunnel"},
      {"network.tunnel_passthrough", kGrants, hosts, "", "Hosts that the tunnel leaves encrypted"},
      {"network.tunnel_ipv6", kFixed, StrictWhen(false), "false", "IPv6 in a macOS tunnel",
       kNotEnforced},
      {"network.netproxy", kSwitch, StrictWhen(false), "false",
       "The deprecated CONNECT proxy, as --netproxy"},
      {"network.rules", kDenials, ListOf(rule), "", "Limits hosts to methods and path prefixes"},
  };
}

std::vector<Key> CredentialKeys() {
  const Shape injection =
      RecordOf({Field("type", Text()), Field("header", Text()), Field("scheme", Text(nullptr))});
  const Shape binding = RecordOf({
      Field("id", Text()),
      Field("env_var", Required(Text(SpellVariable))),
      Field("source", Text(nullptr)),
      Field("allowed_hosts", ListOf(Text(SpellHost))),
      Field("allowed_methods", ListOf(Text(SpellMethod))),
      Field("allowed_paths", ListOf(Text())),
      Field("injection", injection),
      Field("violation", Text(nullptr)),
      Field("ttl", Text(nullptr)),
  });
  return {
      {"credentials.git", kSwitch, StrictWhen(false), "false", "Authenticated git over HTTPS"},
      {"credentials.gh", kSwitch, StrictWhen(false), "false", "Authenticated gh"},
      {"credentials.ssh_agent", kSwitch, StrictWhen(false), "false", "The ssh agent's socket"},
      {"credentials.keychain", kSwitch, StrictWhen(false), "false", "The macOS keychain"},
      {"credentials.bindings", kGrants, ListOf(binding), "",
       "Variables whose real value is sent only to the hosts named"},
      {"secrets.env_blocklist", kDenials, ListOf(Text(SpellGlob)),
       AsYamlList(SecretPolicy().env_blocklist), "Variables that are removed at launch"},
      {"secrets.strip_on_launch", kSwitch, StrictWhen(true), "true", "Apply the blocklist"},
      {"secrets.env_passthrough", kGrants, ListOf(Text(SpellVariable)), "",
       "Variables that keep their real value"},
  };
}

std::vector<Key> HookKeys() {
  const Shape globs = ListOf(Text(SpellGlob));
  const Shape names = ListOf(Text());
  return {
      {"disabled_rules", kGrants, globs, "", "Rules that are off, by ID or glob"},
      {"enabled_rules", kDenials, globs, "", "Opt-in rules that are on, by ID or glob"},
      {"commands.extra_block", kDenials, ListOf(Text(SpellRegex)), "",
       "RE2 patterns of commands that are denied"},
      {"web.blocked", kDenials, ListOf(Text(SpellHostGlob)), "",
       "Hosts that the agent's fetch tool is denied"},
      {"mcp.allowed", kAllowlist, globs, "", "MCP servers; with a list, others are denied",
       kPatterns},
      {"mcp.blocked", kDenials, globs, AsYamlList(McpPolicy().blocked),
       "MCP servers that are always denied"},
      {"mcp.servers.*.allowed_tools", kAllowlist, names, "", "The only tools that are allowed",
       kOpenIfUnset},
      {"mcp.servers.*.blocked_tools", kDenials, names, "", "Tools that are denied"},
      {"mcp.servers.*.ask_tools", kDenials, names, "", "Tools that are asked about"},
      {"skills.allowed", kAllowlist, globs, "", "Skills; with a list, others are denied",
       kOpenIfUnset | kPatterns},
      {"skills.blocked", kDenials, globs, "", "Skills that are denied"},
      {"skills.ask", kDenials, globs, "", "Skills that are asked about"},
      {"permish.safe_flags", kAllowlist, ListOf(Text(SpellPermishFlag)), "[--read-any, --write]",
       "Flags with which a permish call needs no prompt", kEmptyCounts},
  };
}

std::vector<Key> CloudKeys() {
  const Shape price = UpTo(1000000);
  return {
      {"cloud.enabled", kSwitch, StrictWhen(false), "true", "Remote sessions may start"},
      {"cloud.namespace", kFixed, Text(nullptr), "", "Their Kubernetes namespace"},
      {"cloud.image", kFixed, Text(nullptr), "", "Their container image"},
      {"cloud.cpus", kFixed, UpTo(1024), "2", "A pod's CPU limit"},
      {"cloud.memory_gib", kFixed, UpTo(16384), "4", "A pod's memory limit"},
      {"cloud.storage_gib", kFixed, UpTo(65536), "10", "The size of a new session's volume"},
      {"cloud.storage_class", kFixed, Text(nullptr), "", "By default the cluster's"},
      {"cloud.idle_minutes", kFixed, UpTo(525600), "30", "An idle session stops; 0 for never"},
      {"cloud.start_minutes", kFixed, UpTo(1440), "5", "How long to wait for a pod"},
      {"cloud.prices.compute_second", kFixed, price, "", "For session usage"},
      {"cloud.prices.memory_gib_second", kFixed, price, "", "For session usage"},
      {"cloud.prices.storage_gib_month", kFixed, price, "", "For session usage"},
  };
}

std::vector<Key> DaemonKeys() {
  Shape public_key = Text(SpellPublicKey);
  public_key.many_lines = true;
  return {
      {"audit.max_age_days", kMinimum, Whole(1, 36500), "30", "Older rows are pruned",
       kNotInProject},
      {"audit.max_megabytes", kMinimum, Whole(1, 1000000), "1024",
       "Past this size the oldest rows are pruned", kNotInProject},
      {"policy_server.url", kFixed, Text(SpellHttpsUrl), "", "Where a signed policy is served",
       kManagedOnly},
      {"policy_server.public_key", kFixed, public_key, "", "The key that signs it", kManagedOnly},
      {"policy_server.ca_file", kFixed, Text(SpellHomeOrAbsolutePath), "",
       "More certificate authorities for that server", kManagedOnly},
      {"policy_server.refresh_seconds", kFixed, Whole(1, 604800), "", "By default an hour",
       kManagedOnly},
      {"policy_server.optional", kFixed, StrictWhen(false), "",
       "Launch even if no copy has ever been fetched", kManagedOnly},
      {"policy_server.serial", kFixed, Whole(0, 2147483647), "",
       "In a signed policy: a copy with a lower number is refused", kManagedOnly},
  };
}

// The original agentjail's keys for features that this one does not have.
std::vector<Key> UnenforcedKeys() {
  const Shape posture = OneOf({"locked", "prod", "custom", "sandbox"});
  const Shape flag = StrictWhen(true);
  const Shape account = RecordOf({Field("posture", posture), Field("allow_cud", flag),
                                  Field("deny_delete", flag), Field("read_only", flag)});
  const Shape resource = RecordOf({Field("posture", posture), Field("deny_delete", flag)});
  const Shape grant =
      RecordOf({Field("name", Text()), Field("scope", Text(nullptr)), Field("ttl", Text(nullptr))});
  const Shape budget = UpTo(1000000000);
  const std::string help = "Accepted, and not enforced";
  return {
      {"aws.default_posture", kFixed, posture, "", help, kNotEnforced},
      {"aws.accounts", kGrants, MapOf(account), "", help, kNotEnforced},
      {"aws.resources", kGrants, MapOf(resource), "", help, kNotEnforced},
      {"cost.daily_budget", kFixed, budget, "", help, kNotEnforced},
      {"cost.project_budgets", kGrants, MapOf(budget), "", help, kNotEnforced},
      {"cost.alert_threshold", kFixed, UpTo(1), "", help, kNotEnforced},
      {"secrets.grants", kGrants, ListOf(grant), "", help, kNotEnforced},
  };
}

}  // namespace

const std::vector<Key>& Keys() {
  static const std::vector<Key> keys = [] {
    std::vector<Key> all;
    for (const auto group : {SandboxKeys, NetworkKeys, CredentialKeys, HookKeys, CloudKeys,
                             DaemonKeys, UnenforcedKeys}) {
      for (Key& key : group()) all.push_back(std::move(key));
    }
    return all;
  }();
  return keys;
}

const std::vector<KeyAlias>& KeyAliases() {
  static const std::vector<KeyAlias> aliases = {{"file.extra_allow", "file.read_write"},
                                                {"capabilities.git_ssh", "credentials.ssh_agent"}};
  return aliases;
}

const Key* FindKey(std::string_view name) {
  const auto alias = std::ranges::find(KeyAliases(), name, &KeyAlias::name);
  if (alias != KeyAliases().end()) name = alias->key;
  const auto found = std::ranges::find(Keys(), name, &Key::name);
  return found == Keys().end() ? nullptr : &*found;
}

}  // namespace agentjail
