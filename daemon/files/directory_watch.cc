#include "daemon/files/directory_watch.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "daemon/host/inotify.h"

namespace agentjail {
namespace {

// A watch that nobody needs stays until its next event, since the next launch is likely to want it.
constexpr size_t kSpareWatches = 256;

constexpr uint32_t kEntryEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ONLYDIR;

}  // namespace

DirectoryWatch::DirectoryWatch(EventLoop& loop)
    : inotify_(Check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                     "watch files (raise the sysctl fs.inotify.max_user_instances)")),
      watch_(loop.WhenReadable(UniqueFd(inotify_), [this](int) { Dispatch(); })) {}

bool DirectoryWatch::Add(const std::string& directory, const std::shared_ptr<Listener>& listener,
                         bool writes) {
  const std::lock_guard lock(mutex_);
  if (subscriptions_.size() >= next_tidying_) DropUnused();
  const int watch = inotify_add_watch(inotify_, directory.c_str(),
                                      kEntryEvents | IN_MASK_ADD | (writes ? IN_CLOSE_WRITE : 0));
  if (watch == -1) return errno != ENOSPC && errno != ENOMEM;
  std::vector<Subscription>& subscribers = subscriptions_[watch];
  std::erase_if(subscribers, [&](const Subscription& other) {
    // Compared without locking: the last owner must not be found here, under the mutex.
    const bool same =
        !other.listener.owner_before(listener) && !listener.owner_before(other.listener);
    return other.listener.expired() || (same && other.directory == directory);
  });
  subscribers.push_back({directory, listener});
  return true;
}

void DirectoryWatch::DropUnused() {
  std::erase_if(subscriptions_, [&](const auto& entry) {
    const bool unused = std::ranges::all_of(
        entry.second, [](const Subscription& subscriber) { return subscriber.listener.expired(); });
    if (unused) inotify_rm_watch(inotify_, entry.first);
    return unused;
  });
  next_tidying_ = subscriptions_.size() + kSpareWatches;
}

void DirectoryWatch::Dispatch() {
  std::map<std::shared_ptr<Listener>, std::set<std::string>> changes;
  std::unique_lock lock(mutex_);
  DrainInotify(inotify_, [&](const inotify_event& event, std::string_view name) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      for (const auto& [watch, subscribers] : subscriptions_) {
        for (const Subscription& subscriber : subscribers)
          changes[subscriber.listener.lock()].insert("/");
      }
    }
    const auto found = subscriptions_.find(event.wd);
    if (found == subscriptions_.end()) return;
    bool needed = false;
    for (const Subscription& subscriber : found->second) {
      const std::shared_ptr<Listener> listener = subscriber.listener.lock();
      needed |= listener != nullptr;
      if (!name.empty()) changes[listener].insert(JoinPath(subscriber.directory, name));
    }
    if (!needed) inotify_rm_watch(inotify_, event.wd);
    if (!needed || (event.mask & IN_IGNORED) != 0) subscriptions_.erase(found);
  });
  lock.unlock();
  for (const auto& [listener, paths] : changes) {
    if (listener) listener->OnChanged(paths);
  }
}

}  // namespace agentjail
