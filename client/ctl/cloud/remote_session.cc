#include "client/ctl/cloud/remote_session.h"

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "base/text.h"
#include "client/ctl/times.h"

namespace agentjail::cloud {
namespace {

constexpr double kSecondsInBillingMonth = 30 * 24 * 3600;
constexpr int kMaxUpdateAttempts = 5;

// One list of the fields serves reading and writing.
void VisitFields(auto& record, const auto& visit) {
  visit("version", record.version);
  visit("name", record.name);
  visit("id", record.id);
  visit("uploaded", record.uploaded);
  visit("project", record.project);
  visit("commits", record.commits);
  visit("remote_project", record.remote_project);
  visit("remote_directory", record.remote_directory);
  visit("agent", record.agent);
  visit("argv", record.argv);
  visit("managed", record.managed);
  visit("has_login", record.has_login);
  visit("image", record.image);
  visit("cpus", record.cpus);
  visit("memory_gib", record.memory_gib);
  visit("storage_gib", record.storage_gib);
  visit("idle_minutes", record.idle_minutes);
}

Json AnnotationOf(const Json& object, const char* name) {
  const Json& all = At(object, "/metadata/annotations");
  return all.contains(name) ? Json::parse(all[name].get<std::string>(), nullptr, false) : Json();
}

Record ReadRecord(const Json& claim) {
  const std::string object = TextAt(claim, "/metadata/name");
  const Json stored = AnnotationOf(claim, kRecordAnnotation);
  if (NumberAt(stored, "/version") > kRecordVersion) {
    throw UserError(object + " was made by a newer agentjail; upgrade this one");
  }
  Record record;
  try {
    VisitFields(record, [&](const char* key, auto& field) { field = stored.value(key, field); });
  } catch (const Json::exception&) {
    record.id.clear();
  }
  // The ID becomes a path on this machine.
  if (record.id.empty() || record.id.find_first_not_of("0123456789abcdef") != record.id.npos ||
      ObjectName(record.name) != object) {
    throw UserError("the volume claim " + object +
                    " has no record of a session that can be read; " +
                    "choose another name, or remove it with kubectl");
  }
  return record;
}

double SecondsAt(const Json& object, const std::string& pointer) {
  const std::string time = TextAt(object, pointer);
  return time.empty() ? 0 : static_cast<double>(ctl::ParseMoment(time)) / 1e6;
}

double RunningSeconds(const Json& pod, double now) {
  const Json& state = At(pod, "/status/containerStatuses/0/state");
  if (state.contains("running")) return std::max(now - SecondsAt(state, "/running/startedAt"), 0.0);
  const double started = SecondsAt(state, "/terminated/startedAt");
  return started <= 0 ? 0 : std::max(SecondsAt(state, "/terminated/finishedAt") - started, 1.0);
}

bool IsGoing(const Json& object) { return !At(object, "/metadata/deletionTimestamp").is_null(); }

// Another machine may write at the same moment.
void Update(const Cluster& cluster, RemoteSession& session, const char* annotation,
            const std::function<Json()>& value) {
  for (int attempt = 1;; ++attempt) {
    try {
      session.claim = cluster.Annotate(session.claim, annotation, value());
      return;
    } catch (const Conflict&) {
      if (attempt == kMaxUpdateAttempts) throw;
      session.claim = cluster.Get({"pvc/" + session.object()}).at(0);
    }
  }
}

}  // namespace

Json ToJson(const Record& record) {
  Json stored;
  VisitFields(record, [&](const char* key, const auto& field) { stored[key] = field; });
  return stored;
}

// Kubernetes allows fewer characters, so a hash keeps `a_b` and `A.b` apart.
std::string ObjectName(const std::string& session) {
  std::string name = ToLower(session);
  std::ranges::replace(name, '_', '-');
  std::ranges::replace(name, '.', '-');
  if (name == session) return "agentjail-" + name;
  uint32_t hash = 2166136261U;  // FNV-1a
  for (const unsigned char c : session) hash = (hash ^ c) * 16777619U;
  char suffix[16];
  std::snprintf(suffix, sizeof suffix, "-%08x", hash);
  return "agentjail-" + name + suffix;
}

RemoteSession::RemoteSession(Json its_claim, Json its_pod)
    : claim(std::move(its_claim)), pod(std::move(its_pod)), record(ReadRecord(claim)) {}

bool RemoteSession::IsActive() const {
  const std::string phase = TextAt(pod, "/status/phase");
  return !pod.is_null() && !IsGoing(pod) && phase != "Succeeded" && phase != "Failed";
}

const char* RemoteSession::State() const {
  if (IsGoing(claim)) return "deleted";
  return !record.uploaded ? "incomplete" : IsActive() ? "active" : "stopped";
}

double RemoteSession::Created() const { return SecondsAt(claim, "/metadata/creationTimestamp"); }

Usage RemoteSession::UsageUntil(double now) const {
  const Json counted = AnnotationOf(claim, kUsageAnnotation);
  const bool is_counted = At(counted, "/last_pod") == At(pod, "/metadata/uid");
  const double seconds = is_counted ? 0 : RunningSeconds(pod, now);
  return {NumberAt(counted, "/compute_seconds") + seconds,
          NumberAt(counted, "/memory_gib_seconds") +
              seconds * NumberAt(AnnotationOf(pod, kMemoryAnnotation), ""),
          record.storage_gib * std::max(now - Created(), 0.0) / kSecondsInBillingMonth};
}

Survey Survey::Of(const Cluster& cluster, const std::string& name, int patience_seconds) {
  const std::string object = ObjectName(name);
  Words named = {"--ignore-not-found", "configmap/agentjail"};
  if (!name.empty()) named.insert(named.end(), {"pvc/" + object, "pod/" + object});
  std::vector<Json> objects = cluster.Get(named, patience_seconds);
  if (name.empty()) {
    const Words ours = {"pvc,pods", std::string("--selector=") + kOwnerLabel + "=agentjail"};
    std::ranges::move(cluster.Get(ours), std::back_inserter(objects));
  }
  std::map<std::string, std::map<std::string, Json>> by_kind;
  for (const Json& each : objects) by_kind[each["kind"]][TextAt(each, "/metadata/name")] = each;

  Survey survey;
  for (const auto& [key, text] : At(by_kind["ConfigMap"]["agentjail"], "/data").items()) {
    if (key.ends_with(".yaml")) survey.policy[key] = text;
  }
  for (const auto& [claim_name, claim] : by_kind["PersistentVolumeClaim"]) {
    try {
      survey.sessions.emplace_back(claim, by_kind["Pod"][claim_name]);
    } catch (const UserError& error) {
      if (!name.empty()) throw;
      survey.problems.emplace_back(error.what());
    }
  }
  return survey;
}

void SaveRecord(const Cluster& cluster, RemoteSession& session) {
  const Json record = ToJson(session.record);
  if (record == AnnotationOf(session.claim, kRecordAnnotation)) return;
  Update(cluster, session, kRecordAnnotation, [&] { return Json(record); });
}

void RemovePod(const Cluster& cluster, RemoteSession& session, bool wait) {
  if (session.pod.is_null()) return;
  const Json uid = At(session.pod, "/metadata/uid");
  if (At(AnnotationOf(session.claim, kUsageAnnotation), "/last_pod") != uid) {
    Update(cluster, session, kUsageAnnotation, [&] {
      const Usage usage = session.UsageUntil(static_cast<double>(std::time(nullptr) + 1));
      return Json{{"version", kRecordVersion},
                  {"compute_seconds", usage.compute_seconds},
                  {"memory_gib_seconds", usage.memory_gib_seconds},
                  {"last_pod", uid}};
    });
  }
  if (wait || !IsGoing(session.pod)) cluster.Delete({"pod/" + session.object()}, wait);
  session.pod = nullptr;
}

// The claim goes last, so that a removal that was cut off still shows, and can be repeated.
void RemoveSession(const Cluster& cluster, const std::string& name) {
  const std::string object = ObjectName(name);
  cluster.Delete({"pod/" + object}, /*wait=*/true);
  cluster.Delete({"secret/" + object, "secret/" + object + ".login", "networkpolicy/" + object},
                 /*wait=*/false);
  cluster.Delete({"pvc/" + object}, /*wait=*/true);
}

}  // namespace agentjail::cloud
