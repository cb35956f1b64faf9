#include "policy/config/build.h"

#include <algorithm>

#include "base/path.h"
#include "policy/config/settings.h"

namespace agentjail {
namespace {

std::string FieldText(const Value& record, std::string_view name) {
  const Value* field = record.Find(name);
  return field == nullptr ? "" : field->text;
}

std::vector<std::string> TextsOf(const Value* list) {
  std::vector<std::string> texts;
  if (list == nullptr) return texts;
  for (const Value& item : list->items) texts.push_back(item.text);
  return texts;
}

// Copies the settings into the typed form that the rest of the program reads.
class PolicyBuilder {
 public:
  explicit PolicyBuilder(const Settings& settings) : settings_(settings) {}

  Policy Build() const {
    Policy policy{.file = Files(),
                  .network = Network(),
                  .credentials = Credentials(),
                  .secrets = Secrets(),
                  .mcp = Mcp()};
    policy.sandbox = {IsOn("sandbox.enabled"), IsOn("sandbox.required"),
                      IsOn("sandbox.allow_bypass")};
    policy.skills = {Allowlist("skills.allowed"), List("skills.blocked"), List("skills.ask"),
                     Ceilings("skills.allowed")};
    policy.blocked_commands = List("commands.extra_block");
    policy.blocked_web = List("web.blocked");
    policy.disabled_rules = List("disabled_rules");
    policy.enabled_rules = List("enabled_rules");
    if (!IsBuiltIn("permish.safe_flags")) policy.permish_safe_flags = List("permish.safe_flags");
    for (const Sourced& server : settings_.Get("subprocesses.outside").items) {
      policy.outside[server.value.keys[0].text] = TextsOf(server.value.items.data());
    }
    policy.monitor = Word("enforcement") == "monitor";
    policy.daemon_unreachable = Word("daemon_unreachable");
    policy.desktop = {IsOn("desktop.clipboard_images"), IsOn("desktop.editor")};
    policy.cloud = {IsOn("cloud.enabled"), Word("cloud.namespace"), Word("cloud.image")};
    policy.audit = {std::stoi(Word("audit.max_age_days")), std::stoi(Word("audit.max_megabytes"))};
    return policy;
  }

 private:
  const std::string& Word(std::string_view key) const { return settings_.Get(key).value.text; }
  bool IsOn(std::string_view key) const { return Word(key) == "true"; }

  bool IsBuiltIn(std::string_view key) const {
    const Setting& setting = settings_.Get(key);
    return setting.layer == Layer::kBuiltIn && setting.limits.empty() &&
           std::ranges::all_of(setting.items,
                               [](const Sourced& item) { return item.layer == Layer::kBuiltIn; });
  }

  Entries List(std::string_view key) const {
    Entries entries;
    for (const Sourced& item : settings_.Get(key).items) {
      entries.push_back({item.value.text, item.source, item.layer});
    }
    return entries;
  }

  // For a list that allows everything when empty: one narrowed to nothing holds the empty name.
  Entries Allowlist(std::string_view key) const {
    const Setting& setting = settings_.Get(key);
    if (setting.open || !setting.items.empty()) return List(key);
    return {{"", setting.source, setting.layer}};
  }

  std::vector<uint16_t> Ports(std::string_view key) const {
    std::vector<uint16_t> ports;
    for (const Entry& port : List(key)) ports.push_back(std::stoi(port.value));
    return ports;
  }

  std::vector<Entries> Ceilings(std::string_view key) const {
    std::vector<Entries> ceilings;
    for (const Sourced& limit : settings_.Get(key).limits) {
      Entries& ceiling = ceilings.emplace_back();
      for (const Value& item : limit.value.items) {
        ceiling.push_back({item.text, limit.source, limit.layer});
      }
    }
    return ceilings;
  }

  FilePolicy Files() const {
    return {.read_only = List("file.read_only"),
            .read_write = List("file.read_write"),
            .deny = List("file.deny"),
            .extra_deny = List("file.extra_deny"),
            .sockets = List("file.sockets"),
            .devices = List("file.devices"),
            .private_tmp = Word("file.tmp") == "private"};
  }

  NetworkPolicy Network() const {
    using Outbound = NetworkPolicy::Outbound;
    NetworkPolicy network{.extra_hosts = List("network.extra_hosts"),
                          .blocked_hosts = List("network.blocked_hosts"),
                          .managed_hosts = Ceilings("network.allowed_hosts"),
                          .local = IsOn("network.local"),
                          .host_ports = Ports("network.host_ports"),
                          .publish_auto = settings_.Get("network.publish").open,
                          .publish = Ports("network.publish"),
                          .ask_unlisted = Word("network.unlisted") == "ask",
                          .ca_file = ExpandHome(Word("network.ca_file"), settings_.home()),
                          .capture_gateway = IsOn("network.capture_gateway"),
                          .tunnel = IsOn("network.tunnel"),
                          .tunnel_mitm = IsOn("network.tunnel_mitm"),
                          .netproxy = IsOn("network.netproxy"),
                          .tunnel_passthrough = List("network.tunnel_passthrough")};
    if (Word("network.outbound") == "none") network.outbound = Outbound::kNone;
    if (Word("network.outbound") == "open") network.outbound = Outbound::kOpen;
    if (settings_.Get("network.allowed_hosts").layer != Layer::kBuiltIn) {
      network.allowed_hosts = List("network.allowed_hosts");
    } else {
      for (Entry& added : List("network.allowed_hosts")) {
        if (added.layer != Layer::kBuiltIn) network.extra_hosts.push_back(std::move(added));
      }
    }
    const std::string& proxy = Word("network.proxy");
    if (!proxy.empty()) network.proxy = proxy == "none" ? "" : proxy;
    for (const Sourced& rule : settings_.Get("network.rules").items) {
      network.rules.push_back({FieldText(rule.value, "host"), TextsOf(rule.value.Find("methods")),
                               TextsOf(rule.value.Find("paths")), rule.source});
    }
    return network;
  }

  CredentialPolicy Credentials() const {
    CredentialPolicy credentials{IsOn("credentials.git"), IsOn("credentials.gh"),
                                 IsOn("credentials.ssh_agent"), IsOn("credentials.keychain")};
    for (const Sourced& item : settings_.Get("credentials.bindings").items) {
      const Value& binding = item.value;
      const Value* written = binding.Find("injection");
      const Value injection = written == nullptr ? Value() : *written;
      credentials.bindings.push_back({.id = FieldText(binding, "id"),
                                      .env_var = FieldText(binding, "env_var"),
                                      .source = FieldText(binding, "source"),
                                      .allowed_hosts = TextsOf(binding.Find("allowed_hosts")),
                                      .allowed_methods = TextsOf(binding.Find("allowed_methods")),
                                      .allowed_paths = TextsOf(binding.Find("allowed_paths")),
                                      .injection_type = FieldText(injection, "type"),
                                      .injection_header = FieldText(injection, "header"),
                                      .injection_scheme = FieldText(injection, "scheme")});
    }
    return credentials;
  }

  SecretPolicy Secrets() const {
    return {List("secrets.env_blocklist"), IsOn("secrets.strip_on_launch"),
            List("secrets.env_passthrough")};
  }

  McpPolicy Mcp() const {
    McpPolicy mcp{.allowed = List("mcp.allowed"),
                  .blocked = List("mcp.blocked"),
                  .managed_allowed = Ceilings("mcp.allowed")};
    for (const auto& [name, setting] : settings_.all()) {
      if (!name.starts_with("mcp.servers.")) continue;
      McpServerPolicy& server = mcp.servers[setting.instance];
      const bool allowed = name.ends_with(".allowed_tools");
      auto& others = name.ends_with(".ask_tools") ? server.ask_tools : server.blocked_tools;
      for (const Entry& tool : allowed ? Allowlist(name) : List(name)) {
        (allowed ? server.allowed_tools : others).push_back(tool.value);
      }
    }
    return mcp;
  }

  const Settings& settings_;
};

}  // namespace

Policy BuildPolicy(std::span<const PolicyLayer> layers, const std::string& home) {
  const auto settings = std::make_shared<const Settings>(layers, home);
  Policy policy = PolicyBuilder(*settings).Build();
  policy.settings = settings;
  policy.notices = settings->notices();
  if (policy.monitor) {
    policy.notices.push_back("monitor mode (" + settings->Get("enforcement").source +
                             "): what the hook and the host allowlist would refuse is recorded "
                             "and let pass");
  }
  return policy;
}

}  // namespace agentjail
