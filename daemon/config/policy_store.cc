#include "daemon/config/policy_store.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "base/digest.h"
#include "base/error.h"
#include "daemon/config/file_watcher.h"
#include "daemon/config/policy_fetcher.h"
#include "daemon/config/sources.h"
#include "policy/config/build.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

// Past this many, the policies that no sandbox holds are forgotten. Each keeps a watch or two.
size_t MaxCachedPolicies() { return std::clamp<size_t>(FileEvents::Share() / 16, 1, 256); }

}  // namespace

// One reading of a request's inputs.
struct LoadedPolicy {
  Inputs inputs;
  std::string error;
  std::shared_ptr<const Policy> policy;  // With an error, the last good one.
  std::string fingerprint;               // Of the inputs that gave `policy`.
  std::vector<PolicySources::File> files;

  bool InUse() const { return policy.use_count() > 1; }

  std::vector<std::string> WatchedPaths() const {
    std::vector<std::string> paths = inputs.paths();
    for (const std::string& directory : inputs.directories()) paths.push_back(directory + "/");
    return paths;
  }
};

class PolicyStore::Cache {
 public:
  Cache(std::string home, AuditSink& audit, ManagedLocation managed)
      : home_(std::move(home)),
        audit_(audit),
        managed_(std::move(managed)),
        plain_(MakePolicyRequest({}, "", home_)),
        fetcher_(home_, audit),
        watcher_([this] { Reload(); }) {}

  const std::string& home() const { return home_; }
  PolicyFetcher& fetcher() { return fetcher_; }

  std::shared_ptr<const LoadedPolicy> Get(const PolicyRequest& request) {
    auto cached = Find(request);
    if (cached && cached->error.empty() && cached->inputs.Unchanged()) return cached;
    // One reading at a time, or an older one could replace a newer.
    const std::lock_guard reading(read_mutex_);
    cached = Find(request);
    if (cached && cached->error.empty() && cached->inputs.Unchanged()) return cached;
    const LoadedPolicy before = cached ? *cached : LoadedPolicy();
    auto loaded = std::make_shared<const LoadedPolicy>(Read(request, before));
    AuditChanges(request, before, *loaded);
    Keep(request, loaded);
    return loaded;
  }

  PolicySources ReadSources(const PolicyRequest& request, Inputs& inputs) {
    return ReadPolicySources(request, home_, managed_, fetcher_, inputs);
  }

  void SetListener(std::function<void()> on_change) {
    const std::lock_guard lock(listener_mutex_);
    on_change_ = std::move(on_change);
  }

  // Brings up to date the policy that has no project or flags, and those that sandboxes hold.
  std::vector<std::string> RefreshInUse() {
    std::set<PolicyRequest> requests = {plain_};
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [request, loaded] : loaded_) {
        if (loaded->InUse()) requests.insert(request);
      }
    }
    std::set<std::string> errors;
    for (const PolicyRequest& request : requests) errors.insert(Get(request)->error);
    errors.erase("");
    return {errors.begin(), errors.end()};
  }

 private:
  std::shared_ptr<const LoadedPolicy> Find(const PolicyRequest& request) {
    const std::lock_guard lock(mutex_);
    const auto found = loaded_.find(request);
    return found == loaded_.end() ? nullptr : found->second;
  }

  LoadedPolicy Read(const PolicyRequest& request, const LoadedPolicy& before) {
    LoadedPolicy loaded{
        .policy = before.policy, .fingerprint = before.fingerprint, .files = before.files};
    try {
      const PolicySources sources = ReadSources(request, loaded.inputs);
      if (loaded.inputs.Fingerprint() == before.fingerprint) return loaded;
      Policy policy = BuildPolicy(sources.layers, home_);
      policy.rules = RulesOf(sources.packs);
      policy.notices.insert(policy.notices.end(), sources.notices.begin(), sources.notices.end());
      for (const auto& file : sources.files) {
        if (file.path.starts_with('/') && file.path != "/dev/null")
          policy.files.push_back(file.path);
      }
      loaded.policy = std::make_shared<const Policy>(std::move(policy));
      loaded.fingerprint = loaded.inputs.Fingerprint();
      loaded.files = sources.files;
    } catch (const std::exception& error) {
      loaded.error = error.what();
    }
    return loaded;
  }

  std::shared_ptr<const RuleSet> RulesOf(const std::vector<PackText>& packs) {
    std::string text;
    for (const PackText& pack : packs) {
      AppendField(text, pack.name);
      AppendField(text, pack.text);
    }
    if (!rules_ || text != rules_text_) rules_ = LoadRuleSet(packs);
    rules_text_ = std::move(text);
    return rules_;
  }

  // Many requests share a file, and each change of it gets one row.
  void AuditChanges(const PolicyRequest& request, const LoadedPolicy& before,
                    const LoadedPolicy& after) {
    const auto record = [&](const char* rule, const std::string& subject, const std::string& hash) {
      AuditEvent event{.kind = "policy", .verdict = "allow", .rule = rule, .subject = subject};
      if (request.user_file_was_named && subject == request.user_file) {
        event.reason = "it holds only for the command that named it";
      }
      if (!hash.empty()) event.details["sha256"] = hash;
      audit_.RecordSoon(std::move(event));
    };
    if (!after.error.empty() && after.error != before.error && after.error != last_error_) {
      audit_.RecordSoon({.kind = "policy",
                         .verdict = "deny",
                         .rule = "policy/invalid",
                         .subject = after.error,
                         .reason = request.user_file_was_named && !before.policy
                                       ? "the command that named this file did nothing"
                                       : "running sandboxes keep the last good policy"});
    }
    if (after.error != before.error) last_error_ = after.error;
    for (const auto& file : before.files) {
      const bool gone = std::ranges::count(after.files, file.path, &PolicySources::File::path) == 0;
      if (gone && hashes_.erase(file.path) > 0) record("policy/removed", file.path, "");
    }
    for (const auto& file : after.files) {
      const std::string was = std::exchange(hashes_[file.path], file.sha256);
      if (was == file.sha256) continue;
      record(was.empty() ? "policy/loaded" : "policy/changed", file.path, file.sha256);
    }
  }

  void Keep(const PolicyRequest& request, const std::shared_ptr<const LoadedPolicy>& loaded) {
    const std::lock_guard lock(mutex_);
    if (loaded_.size() >= capacity_) ForgetUnused();
    loaded_[request] = loaded;
    for (const std::string& path : loaded->WatchedPaths()) watcher_.Add(path);
  }

  void ForgetUnused() {
    std::erase_if(loaded_,
                  [&](const auto& each) { return !each.second->InUse() && each.first != plain_; });
    capacity_ = loaded_.size() + MaxCachedPolicies();
    std::set<std::string> watched;
    for (const auto& [request, loaded] : loaded_) {
      for (std::string& path : loaded->WatchedPaths()) watched.insert(std::move(path));
    }
    watcher_.Replace(std::move(watched));
  }

  void Reload() {
    try {
      RefreshInUse();
      const std::lock_guard lock(listener_mutex_);
      if (on_change_) on_change_();
    } catch (const std::exception& error) {
      audit_.RecordSoon(
          {.kind = "policy", .verdict = "deny", .rule = "policy/reload", .subject = error.what()});
    }
  }

  const std::string home_;
  AuditSink& audit_;
  const ManagedLocation managed_;
  const PolicyRequest plain_;

  std::mutex read_mutex_;
  std::shared_ptr<const RuleSet> rules_;
  std::string rules_text_;
  std::map<std::string, std::string> hashes_;  // Of each file, as last audited.
  std::string last_error_;

  std::mutex mutex_;
  std::map<PolicyRequest, std::shared_ptr<const LoadedPolicy>> loaded_;
  size_t capacity_ = MaxCachedPolicies();

  std::mutex listener_mutex_;
  std::function<void()> on_change_;

  PolicyFetcher fetcher_;
  FileWatcher watcher_;  // Last: its thread uses all the rest.
};

PolicyStore::PolicyStore(std::string home, AuditSink& audit, ManagedLocation managed)
    : cache_(std::make_unique<Cache>(std::move(home), audit, std::move(managed))) {}

PolicyStore::~PolicyStore() = default;

std::shared_ptr<const Policy> PolicyStore::Load(const v1::Context& context,
                                                const std::string& project) {
  const auto loaded = cache_->Get(MakePolicyRequest(context, project, cache_->home()));
  if (!loaded->error.empty()) throw UserError(loaded->error);
  return loaded->policy;
}

void PolicyStore::Watch(std::function<void()> on_change) {
  cache_->SetListener(std::move(on_change));
}

std::vector<std::string> PolicyStore::Errors() { return cache_->RefreshInUse(); }

std::vector<std::string> PolicyStore::FetchFailures() { return cache_->fetcher().Failures(); }

PolicySources PolicyStore::Sources(const v1::Context& context, const std::string& project) {
  Inputs inputs;
  return cache_->ReadSources(MakePolicyRequest(context, project, cache_->home()), inputs);
}

}  // namespace agentjail
