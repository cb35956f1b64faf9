#include "daemon/agents/saver.h"

#include <fcntl.h>
#include <poll.h>

#include <mutex>
#include <optional>
#include <thread>

#include "base/descriptors.h"
#include "base/text.h"
#include "daemon/agents/recover.h"
#include "daemon/agents/renewal.h"
#include "daemon/agents/write_back.h"
#include "daemon/host/file_events.h"

namespace agentjail::agents {
namespace {

constexpr int kPollMilliseconds = 1000;  // When the kernel has no watches left.
constexpr int kRetryMilliseconds = 50;   // While something waits for a lock.
constexpr int kLastAttempts = 5;

// These bound the work that a busy sandbox can cause, and delay no lock of a quiet one.
constexpr int kRoundsWithoutRest = 50;  // In each second.
constexpr int kRestMilliseconds = 10;

std::mutex write_backs_mutex;
std::map<std::string, std::weak_ptr<WriteBack>> write_backs;  // By the sandbox's ID.

class Saver : public Companion {
 public:
  Saver(const Preparation& preparation, AgentFiles files)
      : write_back_(std::make_shared<WriteBack>(files.record, preparation.scratch_directory,
                                                preparation.host, &preparation.audit)),
        files_(std::move(files)),
        terminal_(preparation.spec.terminal),
        stop_(MakeBell()) {
    // The agent must find the locks that are held already.
    write_back_->Save({std::string(files_.record.profile->local_settings.name)});
    const std::lock_guard lock(write_backs_mutex);
    std::erase_if(write_backs, [](const auto& entry) { return entry.second.expired(); });
    write_backs[files_.record.sandbox] = write_back_;
  }

  ~Saver() override { Stop(); }

  void Start(const std::shared_ptr<const Spec>&, const Descriptors&) override {
    thread_ = std::thread([this] { Watch(); });
  }

  void Finish() override {
    Stop();
    bool is_saved = write_back_->Finish(WriteBack::Ending::kExit);
    for (int attempt = 1; !is_saved && attempt < kLastAttempts; ++attempt) {
      std::this_thread::sleep_for(std::chrono::milliseconds(kRetryMilliseconds));
      is_saved = write_back_->Finish(WriteBack::Ending::kExit);
    }
    for (Placeholder& placeholder : files_.placeholders) placeholder.Leave();
    if (!is_saved && !SaveInBackground(write_back_->scratch_directory())) {
      write_back_->Finish(WriteBack::Ending::kNoWait);
    }
    TellTerminal();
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
      const unsigned events = FileEvents::kWritten | FileEvents::kEntries | FileEvents::kAttributes;
      if (changes_->Watch(directory, events) == -1) watches_all = false;
    }
    bool is_settled = write_back_->SaveAll();
    pollfd waits[] = {{stop_.get(), POLLIN}, {changes_->fd(), POLLIN}};
    do {
      poll(waits, 2, !is_settled ? kRetryMilliseconds : watches_all ? -1 : kPollMilliseconds);
      std::set<std::string> names;
      bool is_lost = !watches_all;
      changes_->Drain([&](const FileEvents::Event& event) {
        if ((event.what & FileEvents::kLost) != 0) is_lost = true;
        if ((event.what & (FileEvents::kWritten | FileEvents::kMovedIn)) != 0) {
          names.emplace(event.name);
        }
      });
      is_settled = is_lost ? write_back_->SaveAll() : write_back_->Save(std::move(names));
    } while (poll(waits, 1, Rest()) != 1);
  }

  int Rest() {
    const time_t now = time(nullptr);
    if (std::exchange(second_, now) != now) rounds_ = 0;
    return ++rounds_ > kRoundsWithoutRest ? kRestMilliseconds : 0;
  }

  // Only at the end: until then the agent may be drawing there.
  void TellTerminal() const {
    if (write_back_->notices().empty() || terminal_.empty()) return;
    const UniqueFd terminal(open(terminal_.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
    if (!terminal || isatty(terminal.get()) != 1) return;
    for (const std::string& notice : write_back_->notices()) {
      dprintf(terminal.get(), "\r\nagentjail: %s\r\n", Printable(notice).c_str());
    }
  }

  const std::shared_ptr<WriteBack> write_back_;
  AgentFiles files_;
  const std::string terminal_;
  UniqueFd stop_;
  // Closing it is slow, so that waits until after the last save.
  std::optional<FileEvents> changes_;
  time_t second_ = 0;
  int rounds_ = 0;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Companion> MakeSaver(const Preparation& preparation, AgentFiles files) {
  for (const Placeholder& placeholder : files.placeholders) {
    files.record.placeholders.push_back(placeholder.made());
  }
  WriteStateRecord(preparation.scratch_directory, files.record);
  return std::make_unique<Saver>(preparation, std::move(files));
}

bool RenewalMustWait(const Spec& spec, std::string_view host) {
  if (!RenewsLoginAt(spec.agent, host)) return false;
  std::shared_ptr<WriteBack> write_back;
  {
    const std::lock_guard lock(write_backs_mutex);
    const auto found = write_backs.find(spec.id);
    if (found != write_backs.end()) write_back = found->second.lock();
  }
  return write_back && write_back->MustDelayRenewal();
}

}  // namespace agentjail::agents
