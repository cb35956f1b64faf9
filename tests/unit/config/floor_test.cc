// Random layers, judged by what the resulting policy lets a sandbox do.
#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "base/text.h"
#include "policy/network/judge_host.h"
#include "policy/secrets/environment.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using Abilities = std::set<std::string>;

// For each key: the values to draw from. Those of a list are its possible items.
struct Choices {
  const char* key;
  std::vector<std::string> values;
};

const std::vector<Choices>& AllChoices() {
  const std::vector<std::string> flag = {"true", "false"};
  const std::vector<std::string> paths = {"/a", "/a/b", "~/c"};
  const std::vector<std::string> hosts = {"a.test", "*.b.test", "x.b.test", "github.com",
                                          "localhost:81"};
  const std::vector<std::string> names = {"A", "B", "C"};
  static const std::vector<Choices> choices = {
      {"sandbox.enabled", flag},
      {"sandbox.required", flag},
      {"sandbox.allow_bypass", flag},
      {"enforcement", {"enforce", "monitor"}},
      {"daemon_unreachable", {"deny", "degraded", "allow"}},
      {"file.read_write", paths},
      {"file.read_only", paths},
      {"file.deny", paths},
      {"file.sockets", paths},
      {"file.tmp", {"private", "shared"}},
      {"network.outbound", {"none", "allowlist", "open"}},
      {"network.allowed_hosts", hosts},
      {"network.extra_hosts", hosts},
      {"network.blocked_hosts", hosts},
      {"network.local", flag},
      {"network.host_ports", {"81", "82"}},
      {"network.publish", {"81", "82"}},
      {"network.capture_gateway", flag},
      {"credentials.git", flag},
      {"credentials.ssh_agent", flag},
      {"secrets.env_passthrough", names},
      {"disabled_rules", names},
      {"skills.allowed", names},
      {"mcp.blocked", names}};
  return choices;
}

PolicyLayer RandomLayer(std::mt19937& random, Layer layer, bool trusted = false) {
  PolicyLayer result{.layer = layer, .name = std::string(LayerName(layer)), .trusted = trusted};
  for (const auto& [key, values] : AllChoices()) {
    if (random() % 3 != 0) continue;
    std::string text = values[random() % values.size()];
    if (RequireKey(key).shape.is_collection()) {
      text.clear();
      for (const std::string& value : values) text += random() % 2 == 0 ? value + "," : "";
    }
    result.assignments.push_back(ParseSetting(key, text, layer, result.name).assignments.at(0));
  }
  return result;
}

bool Lists(const Entries& entries, const std::string& value) {
  return std::ranges::count(entries, value, &Entry::value) > 0;
}

// Each is named "key value", for the setting that gives it.
Abilities AbilitiesOf(const std::vector<PolicyLayer>& layers) {
  const Spec spec{.policy = std::make_shared<Policy>(Combine(layers))};
  const Policy& policy = *spec.policy;
  Abilities can;
  const auto add = [&](bool able, const std::string& what) {
    if (able) can.insert(what);
  };
  add(!policy.sandbox.enabled, "run unconfined");
  add(!policy.sandbox.required, "run on a weak host");
  add(policy.sandbox.allow_bypass, "bypass");
  add(policy.monitor, "monitor");
  add(policy.daemon_unreachable != "deny", "go on without the daemon");
  add(policy.daemon_unreachable == "allow", "do anything without the daemon");
  add(!policy.file.private_tmp, "share /tmp");
  add(policy.network.local, "reach the LAN");
  add(!policy.network.capture_gateway, "go unrecorded");
  add(policy.credentials.git, "use git's login");
  add(policy.credentials.ssh_agent, "use the ssh agent");
  for (const std::string path : {"/a", "/a/b", "~/c"}) {
    add(Lists(policy.file.read_write, path), "write " + path);
    add(Lists(policy.file.read_only, path), "read " + path);
    add(Lists(policy.file.sockets, path), "connect " + path);
    add(!Lists(policy.file.deny, path), "not be denied " + path);
  }
  for (const std::string host :
       {"a.test", "x.b.test", "y.b.test", "github.com", "pypi.org", "z.test"}) {
    const HostVerdict verdict = JudgeHost(spec, host, 443);
    add(verdict.allowed && verdict.may_be_public, "reach " + host);
  }
  for (const uint16_t port : {81, 82}) {
    add(JudgeHost(spec, "localhost", port).allowed, "reach port " + std::to_string(port));
    add(policy.network.publish_auto || std::ranges::count(policy.network.publish, port) > 0,
        "publish " + std::to_string(port));
  }
  for (const std::string name : {"A", "B", "C"}) {
    const auto lists_it = [&](const Entries& list) { return Lists(list, name); };
    add(IsPassedThrough(policy.secrets, name), "see $" + name);
    add(lists_it(policy.disabled_rules), "disable " + name);
    add(!lists_it(policy.mcp.blocked), "call " + name);
    add((policy.skills.allowed.empty() || lists_it(policy.skills.allowed)) &&
            std::ranges::all_of(policy.skills.managed_allowed, lists_it),
        "use skill " + name);
  }
  return can;
}

// What one managed file forbids, worked out from its text alone.
Abilities ForbiddenBy(const PolicyLayer& managed) {
  const auto is = [&](const char* key, const char* word) {
    return managed.Find(key) != nullptr && managed.Find(key)->text == word;
  };
  const auto has = [&](const char* key, const std::string& item) {
    const Value* list = managed.Find(key);
    return list != nullptr && std::ranges::count(list->items, item, &Value::text) > 0;
  };
  const auto omits = [&](const char* key, const std::string& item) {
    return managed.Find(key) != nullptr && !has(key, item);
  };
  Abilities forbidden;
  const auto forbid = [&](bool condition, const std::string& what) {
    if (condition) forbidden.insert(what);
  };
  forbid(is("sandbox.enabled", "true") || is("sandbox.required", "true"), "run unconfined");
  forbid(is("sandbox.required", "true"), "run on a weak host");
  forbid(is("sandbox.allow_bypass", "false"), "bypass");
  forbid(is("enforcement", "enforce"), "monitor");
  forbid(is("daemon_unreachable", "deny"), "go on without the daemon");
  forbid(is("daemon_unreachable", "degraded"), "do anything without the daemon");
  forbid(is("file.tmp", "private"), "share /tmp");
  forbid(is("network.local", "false"), "reach the LAN");
  forbid(is("network.capture_gateway", "true"), "go unrecorded");
  forbid(is("credentials.git", "false"), "use git's login");
  forbid(is("credentials.ssh_agent", "false"), "use the ssh agent");
  for (const std::string path : {"/a", "/a/b", "~/c"}) {
    forbid(omits("file.read_write", path), "write " + path);
    forbid(omits("file.read_only", path), "read " + path);
    forbid(omits("file.sockets", path), "connect " + path);
    forbid(has("file.deny", path), "not be denied " + path);
  }
  for (const std::string host :
       {"a.test", "x.b.test", "y.b.test", "github.com", "pypi.org", "z.test"}) {
    const auto names = [&](const char* key) {
      return has(key, host) || (host.ends_with(".b.test") && has(key, "*.b.test"));
    };
    const bool above = managed.Find("network.allowed_hosts") != nullptr &&
                       !names("network.allowed_hosts") && !names("network.extra_hosts");
    forbid(above || names("network.blocked_hosts") || is("network.outbound", "none"),
           "reach " + host);
  }
  forbid(is("network.local", "false") && omits("network.host_ports", "82"), "reach port 82");
  for (const std::string port : {"81", "82"})
    forbid(omits("network.publish", port), "publish " + port);
  for (const std::string name : {"A", "B", "C"}) {
    forbid(omits("secrets.env_passthrough", name), "see $" + name);
    forbid(omits("disabled_rules", name), "disable " + name);
    forbid(has("mcp.blocked", name), "call " + name);
    forbid(omits("skills.allowed", name), "use skill " + name);
  }
  return forbidden;
}

TEST(Floors, NoOtherLayerWidensAManagedOne) {
  std::mt19937 random(20260101);
  int overruled = 0;
  for (int round = 0; round < 400; ++round) {
    std::vector<PolicyLayer> layers = {
        RandomLayer(random, Layer::kUser), RandomLayer(random, Layer::kProject, true),
        RandomLayer(random, Layer::kEnvironment), RandomLayer(random, Layer::kFlag)};
    const Abilities wanted = AbilitiesOf(layers);
    Abilities forbidden;
    for (size_t count = 1 + random() % 3; count > 0; --count) {
      layers.push_back(RandomLayer(random, Layer::kManaged));
      forbidden.merge(ForbiddenBy(layers.back()));
    }
    const Abilities can = AbilitiesOf(layers);
    for (const std::string& ability : forbidden) {
      ASSERT_FALSE(can.contains(ability)) << "round " << round << ": " << ability;
      overruled += wanted.contains(ability) ? 1 : 0;
    }
  }
  EXPECT_GT(overruled, 1000);  // The floors were put to the test.
}

TEST(Floors, AHostEntryCannotOpenAPortThatIsCapped) {
  const PolicyLayer user = UserFile("network: {extra_hosts: ['localhost:81']}");
  ASSERT_TRUE(AbilitiesOf({user}).contains("reach port 81"));
  EXPECT_FALSE(
      AbilitiesOf({user, ManagedFile("network: {host_ports: [82]}")}).contains("reach port 81"));
}

TEST(Floors, AnUntrustedProjectNeverLoosens) {
  std::mt19937 random(20260102);
  int tightened = 0;
  for (int round = 0; round < 400; ++round) {
    std::vector<PolicyLayer> layers = {RandomLayer(random, Layer::kUser)};
    if (round % 2 == 0) layers.push_back(RandomLayer(random, Layer::kManaged));
    const Abilities before = AbilitiesOf(layers);
    layers.insert(layers.begin() + 1, RandomLayer(random, Layer::kProject));
    const Abilities after = AbilitiesOf(layers);
    for (const std::string& ability : after) {
      ASSERT_TRUE(before.contains(ability)) << "round " << round << ": " << ability;
    }
    tightened += after.size() < before.size() ? 1 : 0;
  }
  EXPECT_GT(tightened, 200);
}

}  // namespace
}  // namespace agentjail
