#include "daemon/host/file_events.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <map>
#include <vector>

#include "base/macos/kqueue.h"
#include "base/system.h"

// kqueue says that a directory changed but not how, so each watch keeps a listing to compare with.
// It says nothing of writes to the files there unless each is held open, and closing one would drop
// this process's locks on it, the audit database's among them. A timer looks for those instead.
namespace agentjail {
namespace {

constexpr intptr_t kWritePollMilliseconds = 500;
constexpr unsigned kPolledEvents = FileEvents::kWritten | FileEvents::kAttributes;

struct ListedEntry {
  ino_t inode = 0;
  bool is_directory = false;
  std::pair<time_t, long> changed;  // Only where writes are watched.
};
using Listing = std::map<std::string, ListedEntry>;

Listing ListOpenDirectory(int directory, bool with_times) {
  Listing listing;
  UniqueFd again(openat(directory, ".", O_RDONLY | O_CLOEXEC));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(again.get()), closedir);
  if (!stream) return listing;
  again.release();
  while (const dirent* entry = readdir(stream.get())) {
    const std::string name = entry->d_name;
    if (name == "." || name == "..") continue;
    ListedEntry& listed = listing[name] = {entry->d_ino, entry->d_type == DT_DIR};
    struct stat status {};
    if (with_times && !listed.is_directory &&
        fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      listed.changed = {ChangeTime(status).tv_sec, ChangeTime(status).tv_nsec};
    }
  }
  return listing;
}

// Each watch is a descriptor, and all of them together get a quarter of the process's.
class WatchAllowance {
 public:
  WatchAllowance() { ++held; }
  WatchAllowance(const WatchAllowance&) = delete;
  ~WatchAllowance() { --held; }

  static bool IsSpent(FileEvents::Use use) {
    return held >= FileEvents::Share() / (use == FileEvents::Use::kCache ? 2 : 1);
  }

 private:
  static inline std::atomic<rlim_t> held = 0;
};

struct WatchedDirectory {
  UniqueFd directory;
  std::pair<dev_t, ino_t> identity;
  unsigned what = 0;
  Listing listing;
  WatchAllowance allowance;
};

struct PendingEvent {
  int watch;
  unsigned what;
  std::string name;
  bool is_directory = false;
};

// A listing cannot tell a move from a creation or a removal, so each counts as both.
void CompareListing(int watch, WatchedDirectory& watched, std::vector<PendingEvent>& events) {
  const Listing before = std::exchange(
      watched.listing,
      ListOpenDirectory(watched.directory.get(), (watched.what & kPolledEvents) != 0));
  const auto note = [&](unsigned what, const Listing::value_type& entry) {
    if ((what & watched.what) == 0) return;
    events.push_back({watch, what & watched.what, entry.first, entry.second.is_directory});
  };
  for (const auto& old : before) {
    const auto now = watched.listing.find(old.first);
    if (now == watched.listing.end() || now->second.inode != old.second.inode) {
      note(FileEvents::kRemoved | FileEvents::kMovedOut, old);
    } else if (now->second.changed != old.second.changed) {
      note(kPolledEvents, *now);
    }
  }
  for (const auto& now : watched.listing) {
    const auto old = before.find(now.first);
    if (old == before.end() || old->second.inode != now.second.inode) {
      note(FileEvents::kCreated | FileEvents::kMovedIn, now);
    }
  }
}

}  // namespace

const char* const FileEvents::kWatchesRemedy = "raise the sysctl kern.maxfilesperproc";

struct FileEvents::State {
  Use use = Use::kNeeded;
  UniqueFd queue{kqueue()};
  int next_watch = 1;
  std::map<int, WatchedDirectory> watches;
  std::map<int, int> by_descriptor;
  std::map<std::pair<dev_t, ino_t>, int> by_identity;
};

size_t FileEvents::Share() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

FileEvents::FileEvents(Use use) : state_(std::make_unique<State>()) { state_->use = use; }
FileEvents::~FileEvents() = default;

int FileEvents::fd() const { return state_->queue.get(); }

int FileEvents::Watch(const std::string& directory, unsigned what) {
  const bool follow = (what & kNoFollow) == 0;
  UniqueFd opened(
      open(directory.c_str(), O_EVTONLY | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)));
  struct stat status {};
  if (!opened || fstat(opened.get(), &status) == -1) {
    if (errno == EMFILE || errno == ENFILE) errno = ENOSPC;
    if (errno == EPERM) errno = EACCES;  // A folder that the user's privacy settings guard.
    return -1;
  }
  const std::pair identity(status.st_dev, status.st_ino);
  if (!state_->by_identity.contains(identity)) {
    if (WatchAllowance::IsSpent(state_->use)) {
      errno = ENOSPC;
      return -1;
    }
    constexpr uint32_t kNotes = NOTE_WRITE | NOTE_DELETE | NOTE_RENAME | NOTE_REVOKE;
    if (ChangeKqueue(fd(), opened.get(), EVFILT_VNODE, EV_ADD | EV_CLEAR, kNotes) == -1) return -1;
    const int watch = state_->next_watch++;
    state_->by_identity[identity] = state_->by_descriptor[opened.get()] = watch;
    WatchedDirectory& added = state_->watches[watch];
    added.identity = identity;
    added.listing = ListOpenDirectory(opened.get(), (what & kPolledEvents) != 0);
    added.directory = std::move(opened);
  }
  const int watch = state_->by_identity[identity];
  state_->watches[watch].what |= what;
  if ((what & kPolledEvents) != 0) {
    ChangeKqueue(fd(), 0, EVFILT_TIMER, EV_ADD, 0, kWritePollMilliseconds);
  }
  return watch;
}

void FileEvents::Unwatch(int watch) {
  const auto found = state_->watches.find(watch);
  if (found == state_->watches.end()) return;
  state_->by_descriptor.erase(found->second.directory.get());
  state_->by_identity.erase(found->second.identity);
  state_->watches.erase(found);  // Closing the descriptor takes it off the queue.
}

void FileEvents::Drain(const std::function<void(const Event&)>& visit) {
  std::vector<PendingEvent> events;
  bool polled = false;
  for (struct kevent event{}; TakeKqueueEvent(fd(), event);) {
    if (event.filter == EVFILT_TIMER) {
      if (std::exchange(polled, true)) break;  // A round took as long as the timer's period.
      for (auto& [watch, watched] : state_->watches) {
        if ((watched.what & kPolledEvents) != 0) CompareListing(watch, watched, events);
      }
      continue;
    }
    const int watch = state_->by_descriptor.at(static_cast<int>(event.ident));
    WatchedDirectory& watched = state_->watches.at(watch);
    CompareListing(watch, watched, events);
    if ((event.fflags & ~NOTE_WRITE) != 0 && (watched.what & kSelfGone) != 0) {
      events.push_back({watch, kSelfGone});
    }
    if ((event.fflags & (NOTE_DELETE | NOTE_REVOKE)) != 0) {
      events.push_back({watch, kWatchEnded});
      Unwatch(watch);
    }
  }
  for (const PendingEvent& event : events) {
    visit({event.watch, event.what, event.name, event.is_directory});
  }
}

}  // namespace agentjail
