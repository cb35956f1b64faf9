// The policy, written out so that it means in a pod what it means here.
#include <algorithm>

#include "base/path.h"
#include "base/pod_layout.h"
#include "base/text.h"
#include "daemon/cloud/plan.h"
#include "policy/config/settings.h"
#include "policy/network/judge_host.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail::cloud {
namespace {

// Each of these opens something of this machine's, which a pod does not have.
constexpr std::string_view kKeysOfThisMachine[] = {
    "file.sockets",          "file.devices",
    "subprocesses.outside",  "network.host_ports",
    "network.netproxy",      "credentials.keychain",
    "desktop.editor",        "network.publish",
    "credentials.ssh_agent", "desktop.clipboard_images"};

bool IsLocalProxy(const Value& value) {
  return !value.text.empty() && value.text != "none" &&
         IsLoopbackHost(ParseProxyUrl(value.text).host);
}

bool IsOfThisMachine(const Key& key, const Value& value) {
  return std::ranges::count(kKeysOfThisMachine, key.name) > 0 ||
         (key.name == "network.proxy" && IsLocalProxy(value));
}

bool MattersInAPod(const Key& key) {
  return !key.Has(Key::kNotEnforced) && !key.name.starts_with("policy_server.") &&
         !key.name.starts_with("cloud.");
}

Value& MemberOf(Value& map, std::string_view name) {
  map.kind = Value::Kind::kMap;
  const auto found = std::ranges::find(map.keys, name, &Value::text);
  if (found != map.keys.end()) return map.items[found - map.keys.begin()];
  map.keys.push_back(Scalar(std::string(name)));
  return map.items.emplace_back();
}

// In a pod each binding's secret is in the variable that it names.
void ForgetSource(Value& binding) {
  const auto found = std::ranges::find(binding.keys, "source", &Value::text);
  if (found == binding.keys.end()) return;
  binding.items.erase(binding.items.begin() + (found - binding.keys.begin()));
  binding.keys.erase(found);
}

class PolicyWriter {
 public:
  explicit PolicyWriter(const Relocation& relocation) : relocation_(relocation) {}

  // A list that was set before grows.
  void Add(const Key& key, const std::string& instance, Value value) {
    if (key.name == "network.ca_file") value.text = JoinPath(pod::kSecret, pod::kAuthoritiesKey);
    for (Value& item : value.items) {
      if (key.name.starts_with("file.")) item.text = relocation_.Move(item.text);
      if (key.name == "credentials.bindings") ForgetSource(item);
    }
    Value* place = &root_;
    for (const std::string_view part : Split(key.name, '.')) {
      place = &MemberOf(*place, part == "*" ? instance : part);
    }
    value.items.insert(value.items.begin(), place->items.begin(), place->items.end());
    *place = std::move(value);
  }

  std::string Text() const { return ToYaml(root_) + "\n"; }

 private:
  const Relocation& relocation_;
  Value root_{.kind = Value::Kind::kMap};
};

// With `added_only`, less the built-in items.
Value WholeValue(const Setting& setting, bool added_only) {
  if (!setting.key->shape.is_collection()) return setting.value;
  Value list{.kind = Value::Kind::kList};
  for (const Sourced& item : setting.items) {
    if (!added_only || item.layer != Layer::kBuiltIn) list.items.push_back(item.value);
  }
  return list;
}

}  // namespace

std::string Relocation::Move(const std::string& path) const {
  const std::string whole = ExpandHome(path, home);
  if (Contains(project, whole) && !Contains(project, home)) {
    return remote_project + whole.substr(project.size());
  }
  return Contains(home, path) ? pod::kHome + path.substr(home.size()) : path;
}

std::string PortableUserPolicy(std::span<const PolicyLayer> layers, const Relocation& relocation,
                               v1::CloudLaunch& launch) {
  const auto managed = std::ranges::find(layers, Layer::kManaged, &PolicyLayer::layer);
  const Settings settings(layers.first(managed - layers.begin()), relocation.home);
  PolicyWriter writer(relocation);
  std::vector<std::string> lost;
  for (const auto& [name, setting] : settings.all()) {
    const Value added = WholeValue(setting, /*added_only=*/true);
    const bool replaced = setting.layer != Layer::kBuiltIn;
    if (setting.open || (!replaced && added.items.empty()) || !MattersInAPod(*setting.key))
      continue;
    if (IsOfThisMachine(*setting.key, added)) {
      if (!added.items.empty() || (!added.text.empty() && added.text != "false"))
        lost.push_back(name);
    } else if (name == "network.allowed_hosts" && !replaced) {
      // A trusted project's additions; writing the whole list would count as replacing it.
      writer.Add(RequireKey("network.extra_hosts"), "", added);
    } else {
      writer.Add(*setting.key, setting.instance, WholeValue(setting, /*added_only=*/false));
    }
  }
  for (const PolicyLayer& layer : layers.subspan(managed - layers.begin())) {
    const Value* proxy = layer.Find("network.proxy");
    if (proxy != nullptr && IsLocalProxy(*proxy)) lost.push_back("the proxy of " + layer.name);
  }
  if (!lost.empty()) {
    launch.add_notices("a pod cannot reach this machine, so it goes without " + Join(lost, ", "));
  }
  return writer.Text();
}

std::string PortableManagedPolicy(const PolicyLayer& layer, const Relocation& relocation) {
  PolicyWriter writer(relocation);
  for (const Assignment& assignment : layer.assignments) {
    const Key& key = *assignment.key;
    if (MattersInAPod(key) && !IsOfThisMachine(key, assignment.value)) {
      writer.Add(key, assignment.instance, assignment.value);
    }
  }
  return writer.Text();
}

// Outside the sandbox is the Secret, and nobody is there to approve anything.
std::string PodPolicy() {
  return "sandbox: {enabled: true, required: true, allow_bypass: false}\n"
         "network: {unlisted: deny}\n"
         "file: {deny: [" +
         ToYaml(pod::kPrivate) + ", " + ToYaml(pod::kRecords) + "]}\n";
}

}  // namespace agentjail::cloud
