#include "daemon/host/event_loop.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <utility>  // Boost.Asio 1.74 to 1.81 use std::exchange without including it.

// clang-format off
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
// clang-format on
#include <future>
#include <thread>

#include "base/error.h"
#include "base/system.h"

namespace agentjail {
namespace {

namespace asio = boost::asio;

struct Reader {
  Reader(asio::io_context& context, UniqueFd fd, std::function<void(int)> callback)
      : descriptor(context, fd.get()), on_readable(std::move(callback)) {
    fd.release();
  }

  asio::posix::stream_descriptor descriptor;
  std::function<void(int)> on_readable;
  std::atomic<bool> cancelled = false;
};

void Arm(const std::shared_ptr<Reader>& reader) {
  if (reader->cancelled) return;
  reader->descriptor.async_wait(asio::posix::descriptor_base::wait_read,
                                [reader](const boost::system::error_code& error) {
                                  if (error || reader->cancelled) return;
                                  try {
                                    reader->on_readable(reader->descriptor.native_handle());
                                  } catch (const std::exception& failure) {
                                    spdlog::error("{}", failure.what());
                                  }
                                  Arm(reader);
                                });
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work{context.get_executor()};
  std::thread thread;
};

EventLoop::EventLoop(const char* thread_name) : state_(std::make_unique<State>()) {
  state_->thread = std::thread([this, name = std::string(thread_name)] {
    NameThisThread(name.c_str());
    state_->context.run();
  });
}

EventLoop::~EventLoop() { Stop(); }

void EventLoop::Stop() {
  state_->context.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

EventLoop::Watch EventLoop::WhenReadable(UniqueFd fd, std::function<void(int)> on_readable) {
  asio::io_context& context = state_->context;
  auto reader = std::make_shared<Reader>(context, std::move(fd), std::move(on_readable));
  asio::post(context, [reader] { Arm(reader); });
  return {reader.get(), [reader, &context](void*) {
            reader->cancelled = true;
            asio::post(context, [reader] { reader->descriptor.close(); });
          }};
}

void EventLoop::Await(const std::function<void()>& task) {
  const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
  std::future<void> done = packaged->get_future();
  asio::post(state_->context, [packaged] { (*packaged)(); });
  done.get();
}

UniqueFd Duplicate(int fd) { return UniqueFd(Check(fcntl(fd, F_DUPFD_CLOEXEC, 0), "dup")); }

}  // namespace agentjail
