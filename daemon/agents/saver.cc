#include "daemon/agents/saver.h"

#include <poll.h>

#include <optional>
#include <thread>

#include "base/descriptors.h"
#include "daemon/host/file_events.h"

namespace agentjail::agents {
namespace {

constexpr int kPollMilliseconds = 1000;  // When the kernel has no watches left.
constexpr int kRestMilliseconds = 10;    // Bounds the work that a busy sandbox can cause.

class Saver : public Companion {
 public:
  Saver(std::unique_ptr<WriteBack> write_back, std::vector<MadeDirectory> made)
      : write_back_(std::move(write_back)), made_(std::move(made)), stop_(MakeBell()) {}

  ~Saver() override { Stop(); }

  void Start(const std::shared_ptr<const Spec>&, const Descriptors&) override {
    thread_ = std::thread([this] { Watch(); });
  }

  void Finish() override {
    Stop();
    write_back_->Finish();
    for (MadeDirectory& directory : made_) directory.Leave();
  }

 private:
  void Stop() {
    RingBell(stop_.get());
    if (thread_.joinable()) thread_.join();
  }

  void Watch() {
    changes_.emplace();
    bool watches_all = true;
    for (const std::string& directory : write_back_->WatchedDirectories()) {
      const unsigned events = FileEvents::kWritten | FileEvents::kMovedIn;
      if (changes_->Watch(directory, events) == -1) watches_all = false;
    }
    write_back_->SaveAll();
    pollfd waits[] = {{stop_.get(), POLLIN}, {changes_->fd(), POLLIN}};
    do {
      poll(waits, 2, watches_all ? -1 : kPollMilliseconds);
      const std::set<std::string> names = ChangedNames();
      if (!watches_all || names.contains("")) write_back_->SaveAll();
      for (const std::string& name : names) {
        if (!name.empty()) write_back_->Save(name);
      }
    } while (poll(waits, 1, kRestMilliseconds) != 1);
  }

  // An empty name means that events were lost.
  std::set<std::string> ChangedNames() {
    std::set<std::string> names;
    changes_->Drain([&](const FileEvents::Event& event) { names.emplace(event.name); });
    return names;
  }

  std::unique_ptr<WriteBack> write_back_;
  std::vector<MadeDirectory> made_;
  UniqueFd stop_;
  std::optional<FileEvents>
      changes_;  // Closing it is slow, so that waits until after the last save.
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Companion> MakeSaver(std::unique_ptr<WriteBack> write_back,
                                     std::vector<MadeDirectory> made) {
  return std::make_unique<Saver>(std::move(write_back), std::move(made));
}

}  // namespace agentjail::agents
