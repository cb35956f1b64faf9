#include "daemon/config/file_watcher.h"

#include <poll.h>

#include <array>
#include <filesystem>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace agentjail {
namespace {

constexpr unsigned kWatchedEvents =
    FileEvents::kEntries | FileEvents::kWritten | FileEvents::kAttributes | FileEvents::kSelfGone;

// Some editors save in steps, with a moment in which the file is absent or empty.
constexpr auto kSettleTime = std::chrono::milliseconds(20);

}  // namespace

FileWatcher::FileWatcher(std::function<void()> on_change)
    : on_change_(std::move(on_change)), wake_(MakeBell()), thread_([this] { Run(); }) {}

FileWatcher::~FileWatcher() {
  stopping_ = true;
  RingBell(wake_.get());
  thread_.join();
}

void FileWatcher::Add(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (paths_.insert(path).second) Arm(path);
}

void FileWatcher::Replace(std::set<std::string> paths) {
  const std::lock_guard lock(mutex_);
  paths_ = std::move(paths);
  ArmAll();
}

// Watches the nearest directory that exists, since saving a file usually replaces it.
void FileWatcher::Arm(const std::string& path) {
  for (std::string at = path; at.size() > 1; at = ParentOf(at)) {
    const int watch = events_.Watch(std::string(ParentOf(at)), kWatchedEvents);
    if (watch != -1) {
      names_[watch].emplace(BaseName(at));
      break;
    }
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES) continue;
    must_poll_ = true;
    RingBell(wake_.get());
    return;
  }
  if (!ReadLink(path)) return;
  std::error_code error;
  const std::string target = std::filesystem::canonical(path, error);
  if (!error) Arm(target);
}

void FileWatcher::ArmAll() {
  const auto before = std::exchange(names_, {});
  must_poll_ = false;
  for (const std::string& path : paths_) Arm(path);
  for (const auto& [watch, names] : before) {
    if (!names_.contains(watch)) events_.Unwatch(watch);
  }
}

// Returns whether any event concerns a watched path.
bool FileWatcher::ReadEvents() {
  const std::lock_guard lock(mutex_);
  bool concerned = false;
  events_.Drain([&](const FileEvents::Event& event) {
    concerned |= (event.what & FileEvents::kLost) != 0;
    const auto found = names_.find(event.watch);
    if (found == names_.end()) return;
    concerned |= event.name.empty() || found->second.contains("") ||
                 found->second.contains(std::string(event.name));
  });
  return concerned;
}

void FileWatcher::Run() {
  while (!stopping_) {
    std::array<pollfd, 2> sources = {{{events_.fd(), POLLIN}, {wake_.get(), POLLIN}}};
    const int ready = poll(sources.data(), sources.size(), must_poll_ ? 1000 : -1);
    SilenceBell(wake_.get());
    if (ready != 0 && !ReadEvents()) continue;
    std::this_thread::sleep_for(kSettleTime);
    ReadEvents();
    {
      const std::lock_guard lock(mutex_);
      ArmAll();
    }
    on_change_();
  }
}

}  // namespace agentjail
