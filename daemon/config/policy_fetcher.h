#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/audit/audit_sink.h"
#include "daemon/config/signed_policy.h"

namespace agentjail {

// Keeps the copies of signed policies fresh, on a thread that starts with the first server.
class PolicyFetcher {
 public:
  PolicyFetcher(std::string home, AuditSink& audit);
  ~PolicyFetcher();

  // These are the servers from now on. Each new one is asked at once.
  void Follow(const std::vector<PolicyServer>& servers);

  // For a server of which there is no good copy: asks it now, unless it has only just been asked,
  // and waits. Returns why it failed, or nothing.
  std::string AwaitFetch(const PolicyServer& server);

  // One line for each server whose last fetch failed.
  std::vector<std::string> Failures();

 private:
  using Clock = std::chrono::steady_clock;
  struct Followed {
    PolicyServer server;
    Clock::time_point due;
    Clock::time_point retry_after;
    int attempts = 0;
    std::string failure;
  };

  std::string Refresh(const PolicyServer& server);
  void Run();

  const std::string home_;
  AuditSink& audit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Followed> followed_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace agentjail
