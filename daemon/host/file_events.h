#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace agentjail {

// Changes to the entries of directories: inotify on Linux, kqueue on macOS. Only `fd` may be called
// from two threads at once.
class FileEvents {
 public:
  enum What : unsigned {
    kCreated = 1 << 0,
    kMovedIn = 1 << 1,
    kRemoved = 1 << 2,
    kMovedOut = 1 << 3,
    kWritten = 1 << 4,  // And closed.
    kAttributes = 1 << 5,
    kSelfGone = 1 << 6,  // The directory itself was moved or removed.
    kEntries = kCreated | kMovedIn | kRemoved | kMovedOut,

    kNoFollow = 1 << 7,  // For Watch: a link to a directory is refused.

    // These come unasked.
    kWatchEnded = 1 << 8,
    kLost = 1 << 9,  // Some events were dropped. It names no watch.
  };

  struct Event {
    int watch;
    unsigned what;
    std::string_view name;  // Empty if it concerns the directory.
    bool is_directory;
  };

  enum class Use {
    kNeeded,

    // For a user that can do without. It gets watches only while the process is within its share,
    // and loses one, with kWatchEnded, whenever that is needed.
    kCache,
  };

  explicit FileEvents(Use use = Use::kNeeded);
  ~FileEvents();

  // Readable while there are events. A cache cannot wait on it.
  int fd() const;

  // Watching a directory again adds to `what`, and returns the same number. Returns -1 with errno
  // set; ENOSPC and ENOMEM mean that no watch is to be had.
  int Watch(const std::string& directory, unsigned what);
  void Unwatch(int watch);

  // Never waits. `visit` may call Unwatch.
  void Drain(const std::function<void(const Event&)>& visit);

  // How many watches the whole process should hold at most: on Linux a tenth of the user's limit.
  static size_t Share();

  // What to tell a user who is out of watches.
  static const char* const kWatchesRemedy;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace agentjail
