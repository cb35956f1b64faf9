#include "client/ctl/cloud/session_pod.h"

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "client/ctl/cloud/attach.h"
#include "client/ctl/cloud/manifests.h"
#include "client/rpc/connect.h"

namespace agentjail::cloud {
namespace {

constexpr std::string_view kPullFailures[] = {"ErrImagePull", "ImagePullBackOff",
                                              "InvalidImageName", "ErrImageNeverPull"};

v1::CloudQuery InScope(const ctl::Options& options, v1::CloudQuery query) {
  v1::Context context = ctl::MakeContext(options.scope);
  context.mutable_settings()->MergeFrom(query.context().settings());
  *query.mutable_context() = std::move(context);
  return query;
}

// Throws if it never will.
bool IsRunning(const Json& pod, const std::string& image) {
  const Json& state = At(pod, "/status/containerStatuses/0/state");
  const std::string reason = TextAt(state, "/waiting/reason");
  const std::string message = TextAt(state, "/waiting/message") +
                              TextAt(state, "/terminated/message") + TextAt(pod, "/status/message");
  if (std::ranges::count(kPullFailures, reason) > 0) {
    throw UserError("the cluster cannot pull the image " + image + " (" + message +
                    "); check cloud.image, and that the image was pushed");
  }
  if (state.contains("terminated") || reason.ends_with("Error") ||
      TextAt(pod, "/status/phase") == "Failed") {
    throw UserError("the pod ended as it started (" + std::string(Trim(message)) + "); is " +
                    image + " an image of scripts/image?");
  }
  return state.contains("running");
}

std::string WhyItWaits(const Json& pod) {
  for (const Json& condition : At(pod, "/status/conditions")) {
    if (TextAt(condition, "/status") == "False" && !TextAt(condition, "/message").empty()) {
      return TextAt(condition, "/message");
    }
  }
  return "the cluster gives no reason";
}

void AwaitRunning(const Situation& situation, RemoteSession& session) {
  using std::chrono::steady_clock;
  const auto end =
      steady_clock::now() + std::chrono::duration<double>(situation.plan.start_minutes() * 60);
  std::unique_ptr<Process> watch;
  for (std::string events; !IsRunning(session.pod, session.record.image);) {
    if (const size_t line_end = events.find('\n'); line_end != events.npos) {
      const Json event = Json::parse(events.substr(0, line_end));
      events.erase(0, line_end + 1);
      if (event["type"] == "DELETED") throw UserError("the pod was deleted while it started");
      if (event["type"] != "ERROR") session.pod = event["object"];
      continue;
    }
    if (!watch) watch = situation.cluster.WatchPod(session.object());
    const auto left =
        std::chrono::duration_cast<std::chrono::milliseconds>(end - steady_clock::now());
    if (left.count() <= 0 || !watch->AwaitOutput(static_cast<int>(left.count()))) {
      throw UserError("the pod did not start within cloud.start_minutes (" +
                      WhyItWaits(session.pod) + "); raise that, or check cloud.storage_class, " +
                      "cloud.cpus and cloud.memory_gib");
    }
    const std::string more = watch->Read();
    events += more;
    if (more.empty()) situation.cluster.Finish(*std::exchange(watch, nullptr));
  }
}

// A machine that sets none of these keys starts the pod as it was.
void TakeChosenSettings(const v1::CloudPlan& plan, Record& record) {
  const auto chosen = [&](const char* key) { return std::ranges::count(plan.chosen(), key) > 0; };
  if (chosen("cloud.image")) record.image = plan.image();
  if (chosen("cloud.cpus")) record.cpus = plan.cpus();
  if (chosen("cloud.memory_gib")) record.memory_gib = plan.memory_gib();
  if (chosen("cloud.idle_minutes")) record.idle_minutes = plan.idle_minutes();
}

// Returns whether the pod agrees, which it does if nothing else uses it.
bool Release(const Cluster& cluster, const RemoteSession& session) {
  v1::PodFrame request;
  request.set_release(true);
  return PodLink(cluster, session.object()).Ask(request).ending();
}

// A helper in the pod can be killed alone, which looks like the pod's end.
bool IsStillInUse(const Cluster& cluster, const RemoteSession& session) try {
  return !Release(cluster, session);
} catch (const UserError&) {
  return false;
}

}  // namespace

v1::CloudPlan AskForPlan(const v1::CloudQuery& query) {
  v1::CloudPlan plan;
  CallDaemon(ConnectToControl(), "/agentjail.v1.Cloud/Plan", query, plan, std::chrono::minutes(2));
  return plan;
}

// The policy names the namespace, whose own policy then joins it.
Situation::Situation(const ctl::Options& options, const std::string& name, v1::CloudQuery query)
    : cluster([&] {
        query = InScope(options, std::move(query));
        v1::CloudQuery settings;
        *settings.mutable_context() = query.context();
        const v1::CloudPlan own = AskForPlan(settings);
        if (!query.argv().empty() && !own.refusal().empty()) throw UserError(own.refusal());
        return own.kubernetes_namespace();
      }()),
      survey(Survey::Of(cluster, name)) {
  for (const auto& [key, text] : survey.policy) {
    v1::NamedText& layer = *query.add_cluster_policy();
    layer.set_name("the ConfigMap agentjail's " + key);
    layer.set_text(text);
  }
  if (!name.empty() && !survey.sessions.empty()) {
    query.set_remote_project(survey.sessions[0].record.remote_project);
  }
  plan = AskForPlan(query);
}

RemoteSession& Situation::Require(const std::string& name) {
  if (survey.sessions.empty()) {
    throw UserError("there is no remote session " + name +
                    "; see: agentjailctl session list --cloud");
  }
  if (!survey.sessions[0].record.uploaded) {
    throw UserError("the upload of " + name + " has not finished; if its launch is gone, run: " +
                    "agentjailctl session delete --cloud " + name);
  }
  return survey.sessions[0];
}

void EnsurePod(const Situation& situation, RemoteSession& session) {
  const Cluster& cluster = situation.cluster;
  if (session.IsActive()) return AwaitRunning(situation, session);
  RemovePod(cluster, session, /*wait=*/true);
  TakeChosenSettings(situation.plan, session.record);
  try {
    session.pod = cluster.Create({PodManifest(session, situation.plan, situation.survey)}).at(0);
  } catch (const Conflict&) {  // Another command has just made it.
    return AwaitRunning(situation, session);
  }
  try {
    AwaitRunning(situation, session);
  } catch (const UserError&) {
    RemovePod(cluster, session, /*wait=*/true);
    throw;
  }
}

void WithPod(const Situation& situation, RemoteSession& session,
             const std::function<void()>& read) {
  CatchInterrupts();
  const bool was_active = session.IsActive();
  EnsurePod(situation, session);
  std::exception_ptr failure;
  try {
    read();
  } catch (const PodEnded&) {
    if (!was_active || IsStillInUse(situation.cluster, session)) throw;
    RemovePod(situation.cluster, session, /*wait=*/true);
    return WithPod(situation, session, read);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    if (!was_active && Release(situation.cluster, session)) {
      RemovePod(situation.cluster, session, /*wait=*/true);
    }
  } catch (const UserError&) {  // The pod then ends by itself.
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace agentjail::cloud
