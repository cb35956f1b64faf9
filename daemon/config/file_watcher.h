#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "base/unique_fd.h"
#include "daemon/host/file_events.h"

namespace agentjail {

// Calls back, on its own thread, soon after one of some paths may have changed. A path need not
// exist. It sleeps on file events, and looks once a second only where the kernel refuses a watch.
class FileWatcher {
 public:
  explicit FileWatcher(std::function<void()> on_change);
  ~FileWatcher();

  // A path that ends in a slash stands for everything in that directory.
  void Add(const std::string& path);
  void Replace(std::set<std::string> paths);

 private:
  void Arm(const std::string& path);
  void ArmAll();
  bool ReadEvents();
  void Run();

  const std::function<void()> on_change_;
  FileEvents events_;
  const UniqueFd wake_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> must_poll_ = false;

  std::mutex mutex_;
  std::set<std::string> paths_;
  std::map<int, std::set<std::string>> names_;  // By watch; the empty name matches any.
  std::thread thread_;
};

}  // namespace agentjail
