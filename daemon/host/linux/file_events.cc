#include "daemon/host/file_events.h"

#include <sys/inotify.h>

#include <cstring>

#include "base/unique_fd.h"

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

}  // namespace

const char* const FileEvents::kInstancesRemedy = "raise the sysctl fs.inotify.max_user_instances";
const char* const FileEvents::kWatchesRemedy = "raise the sysctl fs.inotify.max_user_watches";

struct FileEvents::State {
  UniqueFd inotify{inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
};

FileEvents::FileEvents() : state_(std::make_unique<State>()) {}
FileEvents::~FileEvents() = default;

int FileEvents::fd() const { return state_->inotify.get(); }

int FileEvents::Watch(const std::string& directory, unsigned what) {
  uint32_t mask = IN_ONLYDIR | IN_MASK_ADD;
  for (const auto& [ours, theirs] : kInotifyBits) mask |= (what & ours) != 0 ? theirs : 0;
  return inotify_add_watch(fd(), directory.c_str(), mask);
}

void FileEvents::Unwatch(int watch) { inotify_rm_watch(fd(), watch); }

void FileEvents::Drain(const std::function<void(const Event&)>& visit) {
  char buffer[16384];
  for (ssize_t size = 0; (size = read(fd(), buffer, sizeof buffer)) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      inotify_event event;
      std::memcpy(&event, buffer + offset, sizeof event);
      unsigned what = 0;
      for (const auto& [ours, theirs] : kInotifyBits) what |= (event.mask & theirs) != 0 ? ours : 0;
      visit({.watch = event.wd,
             .what = what,
             .name = event.len > 0 ? buffer + offset + sizeof event : "",
             .is_directory = (event.mask & IN_ISDIR) != 0});
      offset += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
}

}  // namespace agentjail
