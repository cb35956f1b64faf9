#include "daemon/config/file_watcher.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace agentjail {
namespace {

// Not IN_MODIFY: a file is half-written then, and the audit log next door fires it all the time.
constexpr uint32_t kWatchedEvents = IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB |
                                    IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR;

// Some editors save in steps, with a moment in which the file is absent or empty.
constexpr auto kSettleTime = std::chrono::milliseconds(20);

}  // namespace

FileWatcher::FileWatcher(std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)),
      wake_(Check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      thread_([this] { Run(); }) {}

FileWatcher::~FileWatcher() {
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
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
    const int watch =
        inotify_add_watch(inotify_.get(), std::string(ParentOf(at)).c_str(), kWatchedEvents);
    if (watch != -1) {
      names_[watch].emplace(BaseName(at));
      break;
    }
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES) continue;
    must_poll_ = true;
    eventfd_write(wake_.get(), 1);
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
    if (!names_.contains(watch)) inotify_rm_watch(inotify_.get(), watch);
  }
}

// Returns whether any event concerns a watched path.
bool FileWatcher::ReadEvents() {
  alignas(inotify_event) std::array<char, 8192> buffer;
  const std::lock_guard lock(mutex_);
  bool concerned = false;
  const ssize_t size = read(inotify_.get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    const auto found = names_.find(event->wd);
    concerned |= (event->mask & IN_Q_OVERFLOW) != 0;
    if (found == names_.end()) continue;
    concerned |=
        event->len == 0 || found->second.contains("") || found->second.contains(event->name);
  }
  return concerned;
}

void FileWatcher::Run() {
  while (!stopping_) {
    std::array<pollfd, 2> sources = {{{inotify_.get(), POLLIN}, {wake_.get(), POLLIN}}};
    const int ready = poll(sources.data(), sources.size(), must_poll_ ? 1000 : -1);
    eventfd_t ignored = 0;
    eventfd_read(wake_.get(), &ignored);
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
