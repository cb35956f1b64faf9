#include "daemon/files/directory_watch.h"

#include <algorithm>

#include "base/path.h"

namespace agentjail {
namespace {

// A watch that nobody needs stays until its next event, since the next launch is likely to want it.
constexpr size_t kSpareWatches = 256;

}  // namespace

DirectoryWatch::DirectoryWatch(EventLoop& loop) {
  watch_ = loop.WhenReadable(Duplicate(events_.fd()), [this](int) { Dispatch(); });
}

bool DirectoryWatch::Add(const std::string& directory, const std::shared_ptr<Listener>& listener,
                         bool writes, const std::string& shown_as) {
  const std::string& name = shown_as.empty() ? directory : shown_as;
  const std::lock_guard lock(mutex_);
  if (subscriptions_.size() >= next_tidying_) DropUnused();
  const unsigned wanted = FileEvents::kEntries | (writes ? FileEvents::kWritten : 0U);
  int watch = events_.Watch(directory, wanted);
  if (watch == -1 && errno == ENOSPC) {
    DropUnused();
    watch = events_.Watch(directory, wanted);
  }
  if (watch == -1) return errno != ENOSPC && errno != ENOMEM && errno != EMFILE && errno != ENFILE;
  std::vector<Subscription>& subscribers = subscriptions_[watch];
  std::erase_if(subscribers, [&](const Subscription& other) {
    // Compared without locking: the last owner must not be found here, under the mutex.
    const bool same =
        !other.listener.owner_before(listener) && !listener.owner_before(other.listener);
    return other.listener.expired() || (same && other.directory == name);
  });
  subscribers.push_back({name, listener});
  return true;
}

void DirectoryWatch::DropUnused() {
  std::erase_if(subscriptions_, [&](const auto& entry) {
    const bool unused = std::ranges::all_of(
        entry.second, [](const Subscription& subscriber) { return subscriber.listener.expired(); });
    if (unused) events_.Unwatch(entry.first);
    return unused;
  });
  next_tidying_ = subscriptions_.size() + std::min(kSpareWatches, FileEvents::Share() / 16);
}

void DirectoryWatch::Dispatch() {
  std::map<std::shared_ptr<Listener>, std::set<std::string>> changes;
  std::unique_lock lock(mutex_);
  events_.Drain([&](const FileEvents::Event& event) {
    if ((event.what & FileEvents::kLost) != 0) {
      for (const auto& [watch, subscribers] : subscriptions_) {
        for (const Subscription& subscriber : subscribers)
          changes[subscriber.listener.lock()].insert("/");
      }
    }
    const auto found = subscriptions_.find(event.watch);
    if (found == subscriptions_.end()) return;
    bool needed = false;
    for (const Subscription& subscriber : found->second) {
      const std::shared_ptr<Listener> listener = subscriber.listener.lock();
      needed |= listener != nullptr;
      if (!event.name.empty()) changes[listener].insert(JoinPath(subscriber.directory, event.name));
    }
    if (!needed) events_.Unwatch(event.watch);
    if (!needed || (event.what & FileEvents::kWatchEnded) != 0) subscriptions_.erase(found);
  });
  lock.unlock();
  for (const auto& [listener, paths] : changes) {
    if (listener) listener->OnChanged(paths);
  }
}

}  // namespace agentjail
