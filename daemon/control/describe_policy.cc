#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/config/inputs.h"
#include "daemon/config/policy_store.h"
#include "daemon/config/preferences.h"
#include "daemon/config/signed_policy.h"
#include "daemon/control/handlers.h"
#include "daemon/sandbox/sandboxes.h"
#include "policy/config/encoding.h"
#include "policy/config/settings.h"
#include "policy/config/to_json.h"
#include "policy/network/upstream_proxy.h"
#include "policy/rules/rule_set.h"

namespace agentjail {
namespace {

void FillValue(v1::PolicyValue& message, const std::string& key, std::string value,
               const Sourced& from) {
  message.set_key(key);
  message.set_value(std::move(value));
  message.set_source(from.source);
  message.set_layer(std::string(LayerName(from.layer)));
}

// With no `network.proxy`, the value is the launch's own variable. Credentials are never shown.
Setting ProxyInEffect(Setting proxy, const v1::Context& context) {
  Environment environment;
  for (const std::string& entry : context.environment()) AddEntry(environment, entry);
  for (const char* name :
       {"HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "HTTP_PROXY", "http_proxy"}) {
    if (!proxy.value.text.empty() || Lookup(environment, name).empty()) continue;
    static_cast<Sourced&>(proxy) = {Scalar(environment[name]), name, Layer::kEnvironment};
  }
  if (proxy.value.text.empty() || proxy.value.text == "none") return proxy;
  try {
    proxy.value.text = ParseProxyUrl(proxy.value.text).ToString();
  } catch (const UserError& error) {
    proxy.value.text = std::string("unusable: ") + error.what();
  }
  return proxy;
}

void DescribeSetting(const Setting& setting, v1::PolicyDescription::Setting& message) {
  const bool added_to = setting.layer == Layer::kBuiltIn && !setting.items.empty();
  FillValue(*message.mutable_whole(), setting.name, ToJson(setting),
            added_to ? setting.items.back() : setting);
  message.set_is_list(setting.key->shape.is_collection());
  for (const Sourced& item : setting.items) {
    FillValue(*message.add_items(), setting.name, Display(item.value), item);
  }
  for (const Sourced& limit : setting.limits) {
    FillValue(*message.add_limits(), setting.name, Display(limit.value), limit);
  }
}

void DescribeSettings(const Settings& settings, const v1::Context& context,
                      v1::PolicyDescription& description) {
  std::vector<const Setting*> shown;
  for (const auto& [name, setting] : settings.all()) {
    const bool rare = setting.key->Has(Key::kManagedOnly) || setting.key->Has(Key::kNotEnforced);
    if (!rare || !setting.items.empty() || setting.layer != Layer::kBuiltIn)
      shown.push_back(&setting);
  }
  std::ranges::stable_sort(shown, {}, &Setting::key);  // The schema's order.
  for (const Setting* setting : shown) {
    DescribeSetting(setting->name == "network.proxy" ? ProxyInEffect(*setting, context) : *setting,
                    *description.add_settings());
  }
}

void DescribeRules(const Policy& policy, v1::PolicyDescription& description) {
  const std::vector<RuleInfo> rules = ListRules(*policy.rules);
  for (const RuleInfo& rule : rules) {
    v1::PolicyDescription::Rule& message = *description.add_rules();
    message.set_id(rule.id);
    message.set_verdict(VerdictName(rule.verdict));
    message.set_summary(rule.summary);
    message.set_locked(rule.locked);
    message.set_disabled(IsDisabled(rule, policy));
  }
  for (const Entry& entry : policy.disabled_rules) {
    if (std::ranges::none_of(rules,
                             [&](const auto& rule) { return NamesRule(entry.value, rule.id); })) {
      description.add_notices(entry.source + ": no rule is named " + entry.value);
    }
  }
}

void DescribeServers(Daemon& daemon, const v1::Context& context,
                     v1::PolicyDescription& description) {
  for (const Spec& spec : SpecsByAgent(*daemon.sandboxes.Preview(context, ""), daemon.host)) {
    for (const std::string& server : spec.mcp_servers) {
      FillValue(*description.add_servers(), "mcp", server, {{}, spec.agent, Layer::kUser});
    }
  }
}

v1::PolicyDescription CheckOneFile(const Daemon& daemon, const v1::PolicyQuery& query) {
  const std::string name = AbbreviateHome(query.check_file(), daemon.home);
  if (name.ends_with(".rego")) {
    throw UserError(name + ": Rego is not evaluated; rewrite it as a YAML rule pack");
  }
  const auto bytes = Inputs().Read(query.check_file(), name);
  if (!bytes) throw UserError(name + ": no such file");
  v1::PolicyDescription description;
  description.add_files(query.check_file());
  const PackText pack{name, Decode(*bytes).text};
  if (ParseDocument(pack.text, name).Find("rules") != nullptr) {
    for (const std::string& failure : CheckExamples(LoadRuleSet({&pack, 1}))) {
      description.add_failed_examples(failure);
    }
    return description;
  }
  const bool managed = query.check_as_managed() || name.starts_with("/etc/agentjail/");
  const PolicyLayer layer =
      name.ends_with(".plist") ? ParsePreferences(*bytes, name)
                               : ParseLayer(*bytes, managed ? Layer::kManaged : Layer::kUser, name);
  PolicyServerOf(layer);
  for (const std::string& notice : layer.notices) description.add_notices(notice);
  return description;
}

}  // namespace

v1::PolicyDescription DescribePolicy(Daemon& daemon, const v1::PolicyQuery& query) {
  if (!query.check_file().empty()) return CheckOneFile(daemon, query);
  v1::PolicyDescription description;
  if (query.with_schema()) {
    description.set_schema(PolicyJsonSchema());
    return description;
  }
  const auto policy = PolicyFor(daemon, query.context());
  DescribeSettings(*policy->settings, query.context(), description);
  description.set_managed(policy->settings->managed());
  for (const std::string& file : policy->files) description.add_files(file);
  for (const std::string& notice : policy->notices) description.add_notices(notice);
  for (const std::string& failure : daemon.policies.FetchFailures())
    description.add_notices(failure);
  if (query.with_rules()) DescribeRules(*policy, description);
  if (query.with_servers()) DescribeServers(daemon, query.context(), description);
  if (query.check_examples()) {
    for (const auto& failure : CheckExamples(policy->rules))
      description.add_failed_examples(failure);
  }
  return description;
}

}  // namespace agentjail
