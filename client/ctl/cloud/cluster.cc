#include "client/ctl/cloud/cluster.h"

#include <algorithm>
#include <sstream>

#include "base/path.h"
#include "base/state.h"
#include "base/text.h"

namespace agentjail::cloud {
namespace {

constexpr char kDefaultNamespace[] = "agentjail";
constexpr size_t kMaxNamespaceName = 63;
constexpr int kRequestSeconds = 30;

struct KnownFailure {
  std::string_view signs;  // Any of these, apart by `|`, is in kubectl's message.
  std::string_view cause;
  std::string_view remedy;
};

constexpr KnownFailure kKnownFailures[] = {
    {"No space left on device|Disk quota exceeded", "the session's volume is full",
     "raise cloud.storage_gib for a new session, or upload less"},
    {"exceeded quota|failed quota", "the namespace's quota is full",
     "stop or delete a session (agentjailctl session list --cloud), or lower cloud.cpus, "
     "cloud.memory_gib or cloud.storage_gib"},
    {"violates PodSecurity|denied the request|denied request", "the cluster refuses the pod",
     "show this to its administrator"},
    {"(Forbidden)|is forbidden", "you may not use remote sessions in this namespace",
     "an administrator must apply agentjail's manifests and bind you to the Role agentjail-user "
     "(kubectl -n NAMESPACE create rolebinding NAME --role agentjail-user --user YOU); "
     "cloud.namespace chooses another namespace"},
    {"Unauthorized|must be logged in|provide credentials|getting credentials|expired certificate",
     "the cluster does not accept your login, which may have expired",
     "sign in again, until `kubectl auth whoami` works"},
    {"namespaces \"", "the namespace does not exist",
     "an administrator must apply agentjail's manifests, or set cloud.namespace"},
    {"connection to the server|Unable to connect|connection refused|deadline exceeded|"
     "server API group list|error loading config|no configuration",
     "no cluster answers",
     "check KUBECONFIG with `kubectl cluster-info`, or use --session without --cloud"},
};

constexpr std::string_view kSignsOfEndedPod =
    "container not found|completed pod|the pod is ending|exit code 137|in a stopped|"
    "CONTAINER_EXITED|failed to load task|is not running|(NotFound): pods";

// kubectl logs each retry, and ends with the gist.
std::string Gist(std::string_view errors) {
  std::vector<std::string_view> lines = Split(errors, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return line.empty() || line.starts_with("command terminated with") ||
           line.starts_with("Warning:");
  });
  std::string_view last = lines.empty() ? "kubectl failed, and did not say why" : lines.back();
  if (last.starts_with("agentjailctl: ")) last.remove_prefix(last.find(' ') + 1);
  return std::string(last.substr(0, 600));
}

}  // namespace

const Json& At(const Json& value, const std::string& pointer) {
  static const Json absent;
  const Json::json_pointer place(pointer);
  return value.contains(place) ? value[place] : absent;
}

std::string TextAt(const Json& value, const std::string& pointer) {
  const Json& member = At(value, pointer);
  return member.is_string() ? member.get<std::string>() : "";
}

double NumberAt(const Json& value, const std::string& pointer) {
  const Json& member = At(value, pointer);
  return member.is_number() ? member.get<double>() : 0;
}

Cluster::Cluster(const std::string& name_space)
    : namespace_(name_space.empty() ? kDefaultNamespace : name_space) {
  if (namespace_.size() > kMaxNamespaceName ||
      namespace_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != namespace_.npos) {
    throw UserError("cloud.namespace is '" + namespace_ + "'; use small letters, digits and -");
  }
}

bool Cluster::IsConfigured() {
  return std::getenv("KUBECONFIG") != nullptr ||
         access(JoinPath(HomeDirectory(), ".kube/config").c_str(), F_OK) == 0;
}

std::unique_ptr<Process> Cluster::Start(Words words, bool own_group) const {
  words.insert(words.begin(), {"kubectl", "--namespace=" + namespace_});
  return std::make_unique<Process>(words, own_group);
}

void Cluster::Explain(const std::string& errors) const {
  const auto says = [&](std::string_view sign) { return errors.find(sign) != errors.npos; };
  if (says("(AlreadyExists)") || says("(Conflict)")) throw Conflict(Gist(errors));
  if (std::ranges::any_of(Split(kSignsOfEndedPod, '|'), says)) {
    throw PodEnded("the session's pod ended meanwhile; run the command again");
  }
  for (const auto& [signs, cause, remedy] : kKnownFailures) {
    if (!std::ranges::any_of(Split(signs, '|'), says)) continue;
    throw UserError(std::string(cause) + " (" + Gist(errors) + "); " + std::string(remedy));
  }
  throw UserError(Gist(errors));
}

std::string Cluster::Finish(Process& kubectl) const {
  Process::Ending ending = kubectl.Finish();
  if (!ending.succeeded) Explain(ending.errors);
  return std::move(ending.output);
}

std::vector<Json> Cluster::Run(Words words, const std::string& input, int patience_seconds) const {
  words.insert(words.end(),
               {"--output=json", "--request-timeout=" + std::to_string(patience_seconds) + "s"});
  const std::unique_ptr<Process> kubectl = Start(std::move(words));
  kubectl->Write(input);
  std::istringstream output(Finish(*kubectl));
  std::vector<Json> objects;
  while (!(output >> std::ws).eof()) {
    Json printed;
    output >> printed;
    if (!printed.contains("items")) objects.push_back(printed);
    for (const Json& item : At(printed, "/items")) objects.push_back(item);
  }
  return objects;
}

std::vector<Json> Cluster::Get(const Words& selection, int patience_seconds) const {
  Words words = {"get"};
  words.insert(words.end(), selection.begin(), selection.end());
  return Run(std::move(words), "", patience_seconds);
}

std::vector<Json> Cluster::Create(const std::vector<Json>& objects) const {
  const Json list = {{"apiVersion", "v1"}, {"kind", "List"}, {"items", objects}};
  // The server validates them; kubectl would first download every schema.
  return Run({"create", "--validate=false", "--filename=-"}, ctl::DumpJson(list), kRequestSeconds);
}

Json Cluster::Annotate(const Json& object, const std::string& name, const Json& value) const {
  const Json patch = {{"metadata",
                       {{"resourceVersion", At(object, "/metadata/resourceVersion")},
                        {"annotations", {{name, ctl::DumpJson(value)}}}}}};
  const std::string target = TextAt(object, "/kind") + "/" + TextAt(object, "/metadata/name");
  return Run({"patch", target, "--type=merge", "--patch-file=/dev/stdin"}, ctl::DumpJson(patch),
             kRequestSeconds)
      .at(0);
}

void Cluster::Delete(const Words& objects, bool wait) const {
  Words words = {"delete", "--ignore-not-found", wait ? "--timeout=3m" : "--wait=false"};
  words.insert(words.end(), objects.begin(), objects.end());
  Finish(*Start(std::move(words)));
}

std::unique_ptr<Process> Cluster::WatchPod(const std::string& pod) const {
  return Start({"get", "--raw=/api/v1/namespaces/" + namespace_ +
                           "/pods?watch=true&fieldSelector=metadata.name%3D" + pod});
}

std::unique_ptr<Process> Cluster::Exec(const std::string& pod, const Words& words,
                                       bool own_group) const {
  Words all = {"exec", "--stdin", "--container=session", pod, "--", "agentjailctl", "pod"};
  all.insert(all.end(), words.begin(), words.end());
  return Start(std::move(all), own_group);
}

}  // namespace agentjail::cloud
