#include "client/ctl/cloud/manifests.h"

#include <algorithm>
#include <cmath>

#include "base/base64.h"
#include "base/path.h"
#include "base/pod_layout.h"

namespace agentjail::cloud {
namespace {

constexpr int kPodUser = 1000;
constexpr double kRequestedCpus = 0.1;  // An agent mostly waits for its model.
constexpr double kRequestedGib = 0.5;
constexpr char kManagedDirectory[] = "/etc/agentjail/managed.d";

Words PrivateIpv4() { return {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"}; }

using NamedTexts = google::protobuf::RepeatedPtrField<v1::NamedText>;

std::string Mebibytes(double gib) { return std::to_string(std::lround(gib * 1024)) + "Mi"; }
std::string Millicores(double cpus) { return std::to_string(std::lround(cpus * 1000)) + "m"; }

std::string PackedVariables(const NamedTexts& variables) {
  std::string packed;
  for (const v1::NamedText& variable : variables) {
    packed += variable.name() + "=" + variable.text() + '\0';
  }
  return EncodeBase64(packed);
}

Json NewObject(const char* version, const char* kind, const std::string& session) {
  return {{"apiVersion", version},
          {"kind", kind},
          {"metadata",
           {{"name", ObjectName(session)},
            {"labels", {{kOwnerLabel, "agentjail"}, {"agentjail/session", session}}}}}};
}

Json OwnedObject(const char* version, const char* kind, const RemoteSession& session) {
  Json object = NewObject(version, kind, session.record.name);
  object["metadata"]["ownerReferences"].push_back({{"apiVersion", "v1"},
                                                   {"kind", "PersistentVolumeClaim"},
                                                   {"name", session.object()},
                                                   {"uid", At(session.claim, "/metadata/uid")}});
  return object;
}

Json EgressRule(const std::string& range, const Words& except, const auto& ports) {
  Json block = {{"cidr", range}};
  if (!except.empty()) block["except"] = except;
  Json rule;
  rule["to"].push_back({{"ipBlock", block}});
  for (const uint32_t port : ports) rule["ports"].push_back({{"protocol", "TCP"}, {"port", port}});
  return rule;
}

Words With(Words ranges, const char* one_more) {
  ranges.emplace_back(one_more);
  return ranges;
}

Json Container(const Record& record) {
  const std::string idle_seconds = std::to_string(std::lround(std::ceil(record.idle_minutes * 60)));
  Json container = {
      {"name", "session"},
      {"image", record.image},
      {"command", {"agentjailctl", "pod", "serve", idle_seconds}},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
      {"resources",
       {{"limits", {{"cpu", Millicores(record.cpus)}, {"memory", Mebibytes(record.memory_gib)}}},
        {"requests",
         {{"cpu", Millicores(std::min(record.cpus, kRequestedCpus))},
          {"memory", Mebibytes(std::min(record.memory_gib, kRequestedGib))}}}}},
      {"securityContext",
       {{"allowPrivilegeEscalation", false},
        {"readOnlyRootFilesystem", true},
        {"capabilities", {{"drop", {"ALL"}}}}}}};
  const std::pair<std::string, std::string> variables[] = {
      {"HOME", pod::kHome}, {"LANG", "C.UTF-8"}, {pod::kSessionVariable, record.name}};
  for (const auto& [name, value] : variables) {
    container["env"].push_back({{"name", name}, {"value", value}});
  }
  return container;
}

class Volumes {
 public:
  explicit Volumes(Json& pod_spec) : spec_(pod_spec) {}

  void Add(const char* name, const char* kind, const Json& source, const char* path = nullptr) {
    spec_["volumes"].push_back({{"name", name}, {kind, source}});
    if (path != nullptr) Mount({{"name", name}, {"mountPath", path}});
  }

  // One file at a time: a volume's own directory is writable by its group, which a managed
  // directory must not be.
  void MountManaged(const char* volume, const std::string& key, const std::string& file) {
    Mount({{"name", volume},
           {"subPath", key},
           {"mountPath", JoinPath(kManagedDirectory, file)},
           {"readOnly", true}});
  }

 private:
  void Mount(Json mount) { spec_["containers"][0]["volumeMounts"].push_back(std::move(mount)); }

  Json& spec_;
};

void AddOwnVolumes(const RemoteSession& session, Volumes& volumes) {
  volumes.Add("session", "persistentVolumeClaim", {{"claimName", session.object()}}, pod::kVolume);
  volumes.Add("tmp", "emptyDir", Json::object(), "/tmp");
  volumes.Add("run", "emptyDir", Json::object(), pod::kRuntime);
  Json sources = Json::array();
  sources.push_back({{"secret", {{"name", session.object()}}}});
  if (session.record.has_login) {
    sources.push_back({{"secret", {{"name", session.object() + ".login"}, {"optional", true}}}});
  }
  volumes.Add("secret", "projected", {{"defaultMode", 0440}, {"sources", sources}}, pod::kSecret);
  for (const std::string& key : session.record.managed) volumes.MountManaged("secret", key, key);
}

void AddThisMachinesLayers(const Record& record, const NamedTexts& layers, Json& metadata,
                           Volumes& volumes) {
  Json items;
  for (const v1::NamedText& layer : layers) {
    const std::string annotation = "agentjail/" + layer.name();
    if (std::ranges::count(record.managed, layer.name()) > 0 ||
        metadata["annotations"].contains(annotation)) {
      continue;
    }
    metadata["annotations"][annotation] = layer.text();
    items.push_back({{"path", layer.name()},
                     {"fieldRef", {{"fieldPath", "metadata.annotations['" + annotation + "']"}}}});
    volumes.MountManaged("managed", layer.name(), layer.name());
  }
  if (!items.empty()) volumes.Add("managed", "downwardAPI", {{"items", items}});
}

}  // namespace

Json ClaimManifest(const Record& record, const std::string& storage_class) {
  Json claim = NewObject("v1", "PersistentVolumeClaim", record.name);
  claim["metadata"]["annotations"][kRecordAnnotation] = ctl::DumpJson(ToJson(record));
  claim["spec"]["accessModes"].push_back("ReadWriteOnce");
  claim["spec"]["resources"]["requests"]["storage"] = Mebibytes(record.storage_gib);
  if (!storage_class.empty()) claim["spec"]["storageClassName"] = storage_class;
  return claim;
}

Json SecretManifest(const RemoteSession& session, const v1::CloudPlan& plan) {
  Json secret = OwnedObject("v1", "Secret", session);
  for (const NamedTexts* files : {&plan.launch().secret_files(), &plan.managed()}) {
    for (const v1::NamedText& file : *files)
      secret["data"][file.name()] = EncodeBase64(file.text());
  }
  secret["data"][pod::kVariablesKey] = PackedVariables(plan.launch().secret_variables());
  return secret;
}

Json LoginManifest(const RemoteSession& session, const v1::CloudLaunch::Login& login) {
  Json secret = OwnedObject("v1", "Secret", session);
  secret["metadata"]["name"] = session.object() + ".login";  // No session's own name has a dot.
  secret["data"][pod::kLoginKey] = PackedVariables(login.variables());
  return secret;
}

Json NetworkPolicyManifest(const RemoteSession& session, const v1::Egress& egress) {
  const std::vector<uint32_t> every_port;
  Json rules = Json::array();
  if (egress.internet() || egress.lan()) {
    Json names;
    for (const char* protocol : {"UDP", "TCP"}) {
      names["ports"].push_back({{"protocol", protocol}, {"port", 53}});
    }
    rules.push_back(names);
  }
  if (egress.internet()) {
    rules.push_back(EgressRule("0.0.0.0/0", With(PrivateIpv4(), "169.254.0.0/16"), egress.ports()));
    rules.push_back(EgressRule("::/0", {"fc00::/7", "fe80::/10"}, egress.ports()));
  }
  for (const std::string& range : egress.lan() ? With(PrivateIpv4(), "fc00::/7") : Words()) {
    rules.push_back(EgressRule(range, {}, every_port));
  }
  for (const v1::Egress::Endpoint& endpoint : egress.endpoints()) {
    const std::string& address = endpoint.address();
    const std::string range = address + (address.find(':') == address.npos ? "/32" : "/128");
    rules.push_back(endpoint.port() == 0 ? EgressRule(range, {}, egress.ports())
                                         : EgressRule(range, {}, std::array{endpoint.port()}));
  }
  Json policy = OwnedObject("networking.k8s.io/v1", "NetworkPolicy", session);
  policy["spec"] = {{"podSelector", {{"matchLabels", policy["metadata"]["labels"]}}},
                    {"policyTypes", Words{"Ingress", "Egress"}},
                    {"egress", rules}};
  return policy;
}

Json PodManifest(const RemoteSession& session, const v1::CloudPlan& plan, const Survey& survey) {
  Json metadata = OwnedObject("v1", "Pod", session)["metadata"];
  metadata["annotations"][kMemoryAnnotation] = Json(session.record.memory_gib).dump();
  Json spec = {{"restartPolicy", "Never"},
               {"automountServiceAccountToken", false},
               {"enableServiceLinks", false},
               {"terminationGracePeriodSeconds", 15},
               {"securityContext",
                {{"runAsNonRoot", true},
                 {"runAsUser", kPodUser},
                 {"runAsGroup", kPodUser},
                 {"fsGroup", kPodUser},
                 // Otherwise each start would change the mode of every file.
                 {"fsGroupChangePolicy", "OnRootMismatch"},
                 {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
               {"containers", Json::array({Container(session.record)})}};
  Volumes volumes(spec);
  AddOwnVolumes(session, volumes);
  AddThisMachinesLayers(session.record, plan.managed(), metadata, volumes);
  if (!survey.policy.empty()) volumes.Add("cluster", "configMap", {{"name", "agentjail"}});
  for (const auto& [key, text] : survey.policy)
    volumes.MountManaged("cluster", key, "cluster-" + key);
  return {{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", metadata}, {"spec", spec}};
}

}  // namespace agentjail::cloud
