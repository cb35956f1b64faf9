#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "daemon/host/event_loop.h"
#include "daemon/host/file_events.h"

namespace agentjail {

// One source of file events for all sandboxes. Safe to call from any thread.
class DirectoryWatch {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    // These entries were made, replaced or removed; "/" stands for events that were lost. Called
    // on the loop's thread.
    virtual void OnChanged(const std::set<std::string>& paths) = 0;
  };

  explicit DirectoryWatch(EventLoop& loop);

  // Lasts for as long as the listener does. Returns false if the user is out of watches. With
  // `writes`, a file that was written and closed counts too. Changes are reported beneath
  // `shown_as`, if that is given.
  bool Add(const std::string& directory, const std::shared_ptr<Listener>& listener,
           bool writes = false, const std::string& shown_as = {});

 private:
  struct Subscription {
    std::string directory;
    std::weak_ptr<Listener> listener;
  };

  void Dispatch();
  void DropUnused();

  FileEvents events_;
  std::mutex mutex_;
  std::map<int, std::vector<Subscription>> subscriptions_;
  size_t next_tidying_ = 0;
  EventLoop::Watch watch_;
};

}  // namespace agentjail
