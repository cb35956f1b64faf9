#include "daemon/config/policy_fetcher.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/config/https_get.h"
#include "daemon/config/trust.h"

namespace agentjail {
namespace {

constexpr auto kLongestWait = std::chrono::seconds(9);
constexpr int kRetrySeconds = 60;

long SerialOf(const PolicyLayer& layer) {
  const Value* serial = layer.Find("policy_server.serial");
  return serial == nullptr ? 0 : std::stol(serial->text);
}

long SerialOfCopy(const PolicyServer& server, const std::string& copy) {
  try {
    return SerialOf(OpenSignedPolicy(server, DecodeCopy(copy)));
  } catch (const UserError&) {
    return 0;
  }
}

}  // namespace

PolicyFetcher::PolicyFetcher(std::string home, AuditSink& audit)
    : home_(std::move(home)), audit_(audit) {}

PolicyFetcher::~PolicyFetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void PolicyFetcher::Follow(const std::vector<PolicyServer>& servers) {
  const std::lock_guard lock(mutex_);
  followed_.remove_if(
      [&](const Followed& old) { return std::ranges::count(servers, old.server) == 0; });
  for (const PolicyServer& server : servers) {
    if (std::ranges::count(followed_, server, &Followed::server) > 0) continue;
    followed_.push_back({server});
    if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
    changed_.notify_all();
  }
}

std::string PolicyFetcher::AwaitFetch(const PolicyServer& server) {
  std::unique_lock lock(mutex_);
  const auto find = [&] { return std::ranges::find(followed_, server, &Followed::server); };
  if (find() == followed_.end()) return "";
  const bool failed = !find()->failure.empty();
  if (failed && (server.optional || Clock::now() < find()->retry_after)) return find()->failure;
  const int attempts = find()->attempts;
  find()->due = {};
  changed_.notify_all();
  const bool answered = changed_.wait_for(lock, kLongestWait, [&] {
    return find() == followed_.end() || find()->attempts != attempts;
  });
  if (!answered) return "timed out";
  return find() == followed_.end() ? "" : find()->failure;
}

std::vector<std::string> PolicyFetcher::Failures() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> failures;
  for (const Followed& each : followed_) {
    if (each.failure.empty()) continue;
    failures.push_back("the managed policy at " + each.server.url +
                       " was not refreshed: " + each.failure);
  }
  return failures;
}

// Replaces the copy only with one that is signed, valid and no older. Returns why it did not.
std::string PolicyFetcher::Refresh(const PolicyServer& server) {
  try {
    std::string signature_url = server.url;
    signature_url.insert(std::min(server.url.find('?'), server.url.size()), ".sig");
    const SignedPolicy fetched{HttpsGet(server.url, server), HttpsGet(signature_url, server)};
    const long serial = SerialOf(OpenSignedPolicy(server, fetched));
    const std::string path = CopyPath(home_, server);
    const std::string kept = ReadFile(path, kMaxCopyBytes).value_or("");
    if (kept == EncodeCopy(fetched)) return "";
    if (serial < SerialOfCopy(server, kept)) return "its serial is lower than the last good copy's";
    audit_.Record({.kind = "policy",
                   .verdict = "allow",
                   .rule = "policy/fetched",
                   .subject = server.url,
                   .details = {{"sha256", ContentHash(fetched.text)}}});
    MakeDirectories(std::string(ParentOf(path)));
    WriteFileAtomically(path, EncodeCopy(fetched));
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

void PolicyFetcher::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::min_element(followed_, {}, &Followed::due);
    const auto due = next == followed_.end() ? Clock::now() + std::chrono::hours(24) : next->due;
    if (due > Clock::now()) {
      changed_.wait_until(lock, due);
      continue;
    }
    const PolicyServer server = next->server;
    lock.unlock();
    const std::string failure = Refresh(server);
    lock.lock();
    const auto done = std::ranges::find(followed_, server, &Followed::server);
    if (done == followed_.end()) continue;
    if (!failure.empty() && failure != done->failure) {
      audit_.RecordSoon({.kind = "policy",
                         .verdict = "deny",
                         .rule = "policy/fetch-failed",
                         .subject = server.url,
                         .reason = failure});
    }
    const int wait =
        failure.empty() ? server.refresh_seconds : std::min(server.refresh_seconds, kRetrySeconds);
    *done = {server, Clock::now() + std::chrono::seconds(wait),
             Clock::now() + std::chrono::seconds(1), done->attempts + 1, failure};
    changed_.notify_all();
  }
}

}  // namespace agentjail
