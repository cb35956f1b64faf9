#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "daemon/host/event_loop.h"
#include "daemon/host/file_events.h"

namespace agentjail {

// The process's use of inotify, whose instances and watches the user's other programs need too.
// All subscribers share two instances: one that a thread reads, and one for caches, which is read
// only when a cache asks, so that an idle daemon does no work. Safe to call from any thread.
class SharedInotify {
 public:
  struct QueuedEvent {
    int watch;
    unsigned what;
    std::string name;
    bool is_directory = false;
  };

  // Only SharedInotify touches `watches` and `queue`.
  struct Subscriber {
    FileEvents::Use use;
    UniqueFd bell;  // Rings while `queue` is not empty. A cache has none.
    std::set<int> watches;
    std::vector<QueuedEvent> queue;
  };

  static SharedInotify& Get();
  static size_t ShareOfWatches();

  // As those of FileEvents.
  int Watch(Subscriber& subscriber, const std::string& directory, unsigned what);
  void Unwatch(Subscriber& subscriber, int watch);

  void UnwatchAll(Subscriber& subscriber);

  // Every event up to now.
  std::vector<QueuedEvent> Take(Subscriber& subscriber);

 private:
  struct Instance {
    int fd = -1;                                              // Never closed.
    std::map<int, std::map<Subscriber*, unsigned>> watchers;  // By watch, with what each wants.
  };

  Instance& InstanceOf(const Subscriber& subscriber);
  size_t Held() const { return needed_.watchers.size() + cache_.watchers.size(); }
  int AddNeeded(const std::string& directory, uint32_t mask);
  int AddForCache(const std::string& directory, uint32_t mask);
  void ReviewLimits();
  void EndOneCacheWatch();
  static void Release(Instance& instance, Subscriber& subscriber, int watch);
  static void Distribute(Instance& instance, const QueuedEvent& event);
  static void ReadEvents(Instance& instance);

  std::mutex mutex_;
  Instance needed_;
  Instance cache_;
  size_t share_ = 0;
  bool may_open_cache_ = false;
  std::chrono::steady_clock::time_point next_review_;
  std::chrono::steady_clock::time_point scarce_until_;  // Caches get nothing before then.
  std::optional<EventLoop> loop_;
  EventLoop::Watch reading_;
};

}  // namespace agentjail
