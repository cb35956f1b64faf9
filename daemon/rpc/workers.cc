#include "daemon/rpc/workers.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/system.h"

namespace agentjail {
namespace {

constexpr size_t kSpareWorkers = 4;

}  // namespace

struct Workers::State {
  void Work(std::function<void()> task) {
    NameThisThread("agent calls");
    std::unique_lock lock(mutex, std::defer_lock);
    while (true) {
      task();
      task = nullptr;
      lock.lock();
      if (idle >= kSpareWorkers) break;
      ++idle;
      wanted.wait(lock, [this] { return stopping || !tasks.empty(); });
      if (tasks.empty()) break;
      task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
    }
    if (--threads == 0) ended.notify_all();
  }

  std::mutex mutex;
  std::condition_variable wanted;
  std::condition_variable ended;
  std::deque<std::function<void()>> tasks;
  size_t idle = 0;  // Waiting, with no task in `tasks` meant for them.
  size_t threads = 0;
  bool stopping = false;
};

Workers::Workers() : state_(std::make_shared<State>()) {}
Workers::~Workers() { Stop(); }

void Workers::Run(std::function<void()> task) {
  std::unique_lock lock(state_->mutex);
  if (state_->idle == 0) {
    std::thread(&State::Work, state_, std::move(task)).detach();
    ++state_->threads;
    return;
  }
  --state_->idle;
  state_->tasks.push_back(std::move(task));
  lock.unlock();
  state_->wanted.notify_one();
}

void Workers::Stop() {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  state_->wanted.notify_all();
  state_->ended.wait(lock, [this] { return state_->threads == 0; });
}

}  // namespace agentjail
