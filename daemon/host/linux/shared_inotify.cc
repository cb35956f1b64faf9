#include "daemon/host/linux/shared_inotify.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "base/descriptors.h"

namespace agentjail {
namespace {

constexpr std::pair<unsigned, uint32_t> kInotifyBits[] = {
    {FileEvents::kCreated, IN_CREATE},
    {FileEvents::kMovedIn, IN_MOVED_TO},
    {FileEvents::kRemoved, IN_DELETE},
    {FileEvents::kMovedOut, IN_MOVED_FROM},
    {FileEvents::kWritten, IN_CLOSE_WRITE},
    {FileEvents::kAttributes, IN_ATTRIB},
    {FileEvents::kSelfGone, IN_DELETE_SELF | IN_MOVE_SELF},
    {FileEvents::kNoFollow, IN_DONT_FOLLOW},
    {FileEvents::kWatchEnded, IN_IGNORED},
    {FileEvents::kLost, IN_Q_OVERFLOW},
};

constexpr size_t kMaxQueuedEvents = 16384;  // The kernel's own default.

// What caches keep when the user has run out, so that the next launch has some to take.
constexpr size_t kReserveWatches = 64;

// The machine's limit holds, and so does that of this user namespace.
size_t TenthOfInotifyLimit(const std::string& what, size_t kernel_default) {
  size_t lowest = SIZE_MAX;
  for (const char* prefix : {"/proc/sys/fs/inotify/max_user_", "/proc/sys/user/max_inotify_"}) {
    if (size_t limit = 0; std::ifstream(prefix + what) >> limit) lowest = std::min(lowest, limit);
  }
  return (lowest == SIZE_MAX ? kernel_default : lowest) / 10;
}

int NoWatchLeft() {
  errno = ENOSPC;
  return -1;
}

void Enqueue(SharedInotify::Subscriber& subscriber, const SharedInotify::QueuedEvent& event) {
  std::vector<SharedInotify::QueuedEvent>& queue = subscriber.queue;
  if (queue.empty() && subscriber.bell) RingBell(subscriber.bell.get());
  if (queue.size() < kMaxQueuedEvents || (event.what & FileEvents::kWatchEnded) != 0) {
    queue.push_back(event);
  } else if (queue.back().what != FileEvents::kLost) {
    queue.push_back({-1, FileEvents::kLost});
  }
}

}  // namespace

SharedInotify& SharedInotify::Get() {
  static auto& shared = *new SharedInotify;
  return shared;
}

size_t SharedInotify::ShareOfWatches() { return TenthOfInotifyLimit("watches", 8192); }

SharedInotify::Instance& SharedInotify::InstanceOf(const Subscriber& subscriber) {
  return subscriber.use == FileEvents::Use::kCache ? cache_ : needed_;
}

int SharedInotify::Watch(Subscriber& subscriber, const std::string& directory, unsigned what) {
  uint32_t mask = IN_ONLYDIR | IN_MASK_ADD;
  for (const auto& [ours, theirs] : kInotifyBits) mask |= (what & ours) != 0 ? theirs : 0;
  const std::lock_guard lock(mutex_);
  ReviewLimits();
  Instance& instance = InstanceOf(subscriber);
  const int watch =
      &instance == &cache_ ? AddForCache(directory, mask) : AddNeeded(directory, mask);
  if (watch == -1) return -1;
  instance.watchers[watch][&subscriber] |= what;
  subscriber.watches.insert(watch);
  return watch;
}

void SharedInotify::ReviewLimits() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_review_) return;
  next_review_ = now + std::chrono::seconds(1);
  share_ = ShareOfWatches();
  may_open_cache_ = cache_.fd == -1 && TenthOfInotifyLimit("instances", 128) >= 2;
}

int SharedInotify::AddNeeded(const std::string& directory, uint32_t mask) {
  if (needed_.fd == -1) {
    UniqueFd opened(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (!opened) return NoWatchLeft();
    const int fd = opened.get();
    loop_.emplace("file-events");
    reading_ = loop_->WhenReadable(std::move(opened), [this](int) {
      const std::lock_guard lock(mutex_);
      ReadEvents(needed_);
    });
    needed_.fd = fd;
  }
  while (Held() >= share_ && !cache_.watchers.empty()) EndOneCacheWatch();
  while (true) {
    const int watch = inotify_add_watch(needed_.fd, directory.c_str(), mask);
    if (watch != -1 || errno != ENOSPC || cache_.watchers.empty()) return watch;
    EndOneCacheWatch();
  }
}

int SharedInotify::AddForCache(const std::string& directory, uint32_t mask) {
  if (std::exchange(may_open_cache_, false)) cache_.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  // The eighth that is left saves the next launch from taking these back one by one.
  const auto now = std::chrono::steady_clock::now();
  if (cache_.fd == -1 || Held() >= share_ - share_ / 8 || now < scarce_until_) return NoWatchLeft();
  const int watch = inotify_add_watch(cache_.fd, directory.c_str(), mask);
  if (watch != -1 || errno != ENOSPC) return watch;
  // Other programs hold the rest, and the last ones are of more use to them.
  scarce_until_ = now + std::chrono::minutes(10);
  const size_t kept = std::min(cache_.watchers.size() / 2, kReserveWatches);
  while (cache_.watchers.size() > kept) EndOneCacheWatch();
  return NoWatchLeft();
}

void SharedInotify::EndOneCacheWatch() {
  const int newest = cache_.watchers.rbegin()->first;
  inotify_rm_watch(cache_.fd, newest);
  Distribute(cache_, {newest, FileEvents::kWatchEnded});
}

void SharedInotify::Unwatch(Subscriber& subscriber, int watch) {
  const std::lock_guard lock(mutex_);
  if (subscriber.watches.erase(watch) > 0) Release(InstanceOf(subscriber), subscriber, watch);
}

void SharedInotify::UnwatchAll(Subscriber& subscriber) {
  const std::lock_guard lock(mutex_);
  for (const int watch : std::exchange(subscriber.watches, {})) {
    Release(InstanceOf(subscriber), subscriber, watch);
  }
}

void SharedInotify::Release(Instance& instance, Subscriber& subscriber, int watch) {
  const auto found = instance.watchers.find(watch);
  found->second.erase(&subscriber);
  if (!found->second.empty()) return;
  instance.watchers.erase(found);
  inotify_rm_watch(instance.fd, watch);
}

std::vector<SharedInotify::QueuedEvent> SharedInotify::Take(Subscriber& subscriber) {
  const std::lock_guard lock(mutex_);
  ReadEvents(InstanceOf(subscriber));
  if (subscriber.bell) SilenceBell(subscriber.bell.get());
  return std::exchange(subscriber.queue, {});
}

void SharedInotify::Distribute(Instance& instance, const QueuedEvent& event) {
  if ((event.what & FileEvents::kLost) != 0) {
    std::set<Subscriber*> everyone;
    for (const auto& [watch, subscribers] : instance.watchers) {
      for (const auto& [subscriber, wanted] : subscribers) everyone.insert(subscriber);
    }
    for (Subscriber* subscriber : everyone) Enqueue(*subscriber, event);
    return;
  }
  const auto found = instance.watchers.find(event.watch);
  if (found == instance.watchers.end()) return;
  const bool ended = (event.what & FileEvents::kWatchEnded) != 0;
  for (const auto& [subscriber, wanted] : found->second) {
    if (ended || (event.what & wanted) != 0) Enqueue(*subscriber, event);
    if (ended) subscriber->watches.erase(event.watch);
  }
  if (ended) instance.watchers.erase(found);
}

// Only as much as is queued now, so that a flood cannot keep the lock.
void SharedInotify::ReadEvents(Instance& instance) {
  int left = 0;
  if (instance.fd == -1 || ioctl(instance.fd, FIONREAD, &left) == -1) return;
  char buffer[16384];
  for (ssize_t size = 0; left > 0 && (size = read(instance.fd, buffer, sizeof buffer)) > 0;
       left -= static_cast<int>(size)) {
    for (ssize_t offset = 0; offset < size;) {
      inotify_event event;
      std::memcpy(&event, buffer + offset, sizeof event);
      unsigned what = 0;
      for (const auto& [ours, theirs] : kInotifyBits) what |= (event.mask & theirs) != 0 ? ours : 0;
      Distribute(instance, {.watch = event.wd,
                            .what = what,
                            .name = event.len > 0 ? buffer + offset + sizeof event : "",
                            .is_directory = (event.mask & IN_ISDIR) != 0});
      offset += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
}

}  // namespace agentjail
