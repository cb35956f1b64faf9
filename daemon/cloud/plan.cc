#include "daemon/cloud/plan.h"

#include <algorithm>
#include <cstdlib>

#include "base/digest.h"
#include "base/error.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/text.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/policy_store.h"
#include "daemon/config/sources.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/tls/roots.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/sessions/sessions.h"
#include "policy/agents/profile.h"
#include "policy/config/build.h"
#include "policy/config/settings.h"
#include "policy/files/resolve.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/secrets/redact.h"

namespace agentjail::cloud {
namespace {

constexpr std::string_view kPriceKeys = "cloud.prices.";

double NumberOf(const Setting& setting) { return std::strtod(setting.value.text.c_str(), nullptr); }

void ReadSettings(const Policy& policy, v1::CloudPlan& plan) {
  const Settings& settings = *policy.settings;
  if (const Setting& enabled = settings.Get("cloud.enabled"); !policy.cloud.enabled) {
    plan.set_refusal("remote sessions are off: cloud.enabled is false in " + enabled.source +
                     (enabled.layer == Layer::kManaged
                          ? "; ask your administrator, or use --session without --cloud"
                          : "; remove that line to turn them on"));
  }
  plan.set_kubernetes_namespace(policy.cloud.kubernetes_namespace);
  plan.set_image(policy.cloud.image);
  plan.set_storage_class(settings.Get("cloud.storage_class").value.text);
  plan.set_cpus(NumberOf(settings.Get("cloud.cpus")));
  plan.set_memory_gib(NumberOf(settings.Get("cloud.memory_gib")));
  plan.set_storage_gib(NumberOf(settings.Get("cloud.storage_gib")));
  plan.set_idle_minutes(NumberOf(settings.Get("cloud.idle_minutes")));
  plan.set_start_minutes(NumberOf(settings.Get("cloud.start_minutes")));
  for (const auto& [name, setting] : settings.all()) {
    if (name.starts_with("cloud.") && setting.layer != Layer::kBuiltIn) plan.add_chosen(name);
    if (!name.starts_with(kPriceKeys) || setting.value.text.empty()) continue;
    (*plan.mutable_prices())[name.substr(kPriceKeys.size())] = NumberOf(setting);
  }
}

PolicyLayer ParseClusterLayer(const v1::NamedText& file) {
  try {
    return ParseLayer(file.text(), Layer::kManaged, file.name());
  } catch (const UserError& error) {
    throw UserError(std::string(error.what()) + " (the cluster's administrator must mend it)");
  }
}

// A pod reads them in the order of their names.
std::string ManagedLayerName(int index, const std::string& text) {
  return pod::kManagedPrefix + std::to_string(1000 + index) + "-" +
         ToHex(Sha256Digest(text)).substr(0, 12) + ".yaml";
}

// The same place beneath HOME, so that rules written with `~` still cover it.
std::string RemoteProject(const std::string& project, const std::string& home) {
  return JoinPath(pod::kHome, Contains(home, project) && project != home
                                  ? project.substr(home.size() + 1)
                                  : BaseName(project));
}

void AddHiddenPaths(const Spec& spec, v1::CloudLaunch& launch) {
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.access != Access::kNone || !Contains(spec.project, path)) continue;
    if (path != spec.project) launch.add_hidden(path.substr(spec.project.size() + 1));
  }
}

void RequireMovableProject(const Spec& spec) {
  if (Contains(spec.project, spec.home)) {
    throw UserError("a session would upload all of " + spec.project +
                    ", your home directory included; launch it in a project");
  }
  RequireCopyable(spec);
  if (spec.files.Governing(spec.project).access != Access::kWrite) {
    throw UserError("the policy lets no sandbox write " + spec.project +
                    ", so it is not uploaded; launch the session in a project");
  }
}

void AddPolicyFiles(const Spec& spec, const Host& host, const PolicySources& sources,
                    const Relocation& relocation, v1::CloudLaunch& launch) {
  auto* files = launch.mutable_secret_files();
  Put(files, pod::kPolicyKey, PortableUserPolicy(sources.layers, relocation, launch));
  Put(files, std::string(pod::kManagedPrefix) + "pod.yaml", PodPolicy());
  for (size_t i = 0; i < sources.packs.size(); ++i) {
    Put(files, pod::kRulePackPrefix + std::to_string(1000 + i) + ".yaml", sources.packs[i].text);
  }
  const std::string authorities = ExpandHome(spec.policy->network.ca_file, spec.home);
  if (const auto text = authorities.empty() ? std::nullopt : ReadSettingsFile(host, authorities)) {
    Put(files, pod::kAuthoritiesKey, OnlyCertificates(*text));
  }
}

// The spec of a launch here, as far as it holds for a pod.
Spec RemoteSpec(Daemon& daemon, const v1::CloudQuery& query, Policy policy) {
  Spec spec = *daemon.sandboxes.Preview(query.context(), query.agent());
  spec.policy = std::make_shared<const Policy>(std::move(policy));
  spec.environment = spec.launch_environment;
  spec.argv = {query.argv().begin(), query.argv().end()};
  spec.program = spec.argv[0];
  spec.notices = spec.policy->notices;
  IdentifyAgent(spec, daemon.host, query.agent());
  return spec;
}

void WarnOfLocalProvider(const Spec& spec, v1::CloudLaunch& launch) {
  const auto target = HostOfUrl(spec.provider.base_url);
  if (!target || !IsLoopbackHost(target->host)) return;
  launch.add_notices(spec.provider.base_url_variable +
                     " names this machine, which a pod cannot reach; set an address that it can");
}

}  // namespace

v1::CloudPlan MakePlan(Daemon& daemon, const v1::CloudQuery& query) {
  const std::string directory = ResolvePath(daemon.host, query.context().directory()).path;
  const std::string project = FindProject(daemon.host, directory, daemon.home);
  const PolicySources sources = daemon.policies.Sources(query.context(), project);
  std::vector<PolicyLayer> layers = sources.layers;
  // Of two fixed values the first holds, and the cluster's administrator knows the cluster.
  auto place = std::ranges::find(layers, Layer::kManaged, &PolicyLayer::layer);
  for (const v1::NamedText& file : query.cluster_policy()) {
    place = layers.insert(place, ParseClusterLayer(file)) + 1;
  }
  Policy policy = BuildPolicy(layers, daemon.home);

  v1::CloudPlan plan;
  ReadSettings(policy, plan);
  plan.set_project(project);
  const Relocation relocation{daemon.home, project,
                              query.remote_project().empty() ? RemoteProject(project, daemon.home)
                                                             : query.remote_project()};
  for (const PolicyLayer& layer : sources.layers) {
    if (layer.layer != Layer::kManaged) continue;
    const std::string text = PortableManagedPolicy(layer, relocation);
    Put(plan.mutable_managed(), ManagedLayerName(plan.managed_size(), text), text);
  }
  if (query.argv().empty() || !plan.refusal().empty()) return plan;

  const Spec spec = RemoteSpec(daemon, query, std::move(policy));
  RequireMovableProject(spec);
  v1::CloudLaunch& launch = *plan.mutable_launch();
  launch.set_agent(spec.agent);
  launch.set_project(project);
  const std::string command = Join(spec.argv, " ");
  launch.set_command_holds_secret(Redact(command) != command);
  launch.set_remote_project(relocation.remote_project);
  launch.set_remote_directory(relocation.Move(directory));
  launch.mutable_notices()->Add(spec.notices.begin(), spec.notices.end());
  AddHiddenPaths(spec, launch);
  AddPolicyFiles(spec, daemon.host, sources, relocation, launch);
  AddVariables(spec, launch);
  AddCredentials(spec, daemon.host, daemon.audit, launch);
  AddAgentLogin(spec, daemon.host, launch);
  WarnOfLocalProvider(spec, launch);
  *launch.mutable_egress() = PlanEgress(spec);
  return plan;
}

}  // namespace agentjail::cloud
