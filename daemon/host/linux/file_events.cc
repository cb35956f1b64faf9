#include "daemon/host/file_events.h"

#include "base/descriptors.h"
#include "daemon/host/linux/shared_inotify.h"

namespace agentjail {

const char* const FileEvents::kWatchesRemedy =
    "your programs have used up their inotify watches or instances: close some, or raise the "
    "sysctl fs.inotify.max_user_watches or fs.inotify.max_user_instances";

struct FileEvents::State : SharedInotify::Subscriber {};

size_t FileEvents::Share() { return SharedInotify::ShareOfWatches(); }

FileEvents::FileEvents(Use use) : state_(std::make_unique<State>()) {
  state_->use = use;
  if (use == Use::kNeeded) state_->bell = MakeBell();
}

FileEvents::~FileEvents() { SharedInotify::Get().UnwatchAll(*state_); }

int FileEvents::fd() const { return state_->bell.get(); }

int FileEvents::Watch(const std::string& directory, unsigned what) {
  return SharedInotify::Get().Watch(*state_, directory, what);
}

void FileEvents::Unwatch(int watch) { SharedInotify::Get().Unwatch(*state_, watch); }

void FileEvents::Drain(const std::function<void(const Event&)>& visit) {
  for (const SharedInotify::QueuedEvent& event : SharedInotify::Get().Take(*state_)) {
    visit({event.watch, event.what, event.name, event.is_directory});
  }
}

}  // namespace agentjail
