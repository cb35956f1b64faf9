#include "daemon/http/relay/connection.h"

#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <thread>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/unique_fd.h"

namespace agentjail {

using boost::asio::awaitable;

namespace {

constexpr std::chrono::seconds kDismissal(10);

awaitable<void> AwaitCancel(boost::asio::steady_timer& timer) {
  boost::system::error_code ignored;
  co_await timer.async_wait(boost::asio::redirect_error(boost::asio::use_awaitable, ignored));
}

}  // namespace

// Shared with a thread that may outlive the event loop, so it holds nothing of the loop's.
struct Connection::BlockingWork {
  UniqueFd signal = MakeBell();
  std::exception_ptr error;
  std::atomic<bool> done = false;
};

Connection::Connection(boost::asio::ip::tcp::socket socket)
    : client(std::move(socket)),
      changed_(client.executor(), boost::asio::steady_timer::time_point::max()) {}

awaitable<void> Connection::Changed() {
  if (!closed_) co_await AwaitCancel(changed_);
  if (closed_) throw std::system_error(ECONNABORTED, std::generic_category(), "wait");
}

void Connection::Notify() { changed_.cancel(); }

awaitable<void> Connection::RunAll(Tasks tasks) {
  size_t running = tasks.size();
  std::exception_ptr first_error;
  for (awaitable<void>& task : tasks) {
    boost::asio::co_spawn(changed_.get_executor(), std::move(task),
                          [&](const std::exception_ptr& error) {
                            if (error && !closed_) {
                              first_error = error;
                              Reset();
                            }
                            --running;
                            Notify();
                          });
  }
  while (running > 0) co_await AwaitCancel(changed_);
  if (first_error) std::rethrow_exception(first_error);
}

awaitable<void> Connection::RunOffThread(std::function<void()> work) {
  const auto state = std::make_shared<BlockingWork>();
  boost::asio::posix::stream_descriptor signal(
      changed_.get_executor(), Check(fcntl(state->signal.get(), F_DUPFD_CLOEXEC, 0), "dup"));
  signal.async_wait(boost::asio::posix::stream_descriptor::wait_read,
                    [self = shared_from_this()](const auto&) { self->Notify(); });
  std::thread([state, work = std::move(work)] {
    try {
      work();
    } catch (const std::exception&) {
      state->error = std::current_exception();
    }
    state->done = true;
    RingBell(state->signal.get());
  }).detach();
  while (!state->done) co_await Changed();
  if (state->error) std::rethrow_exception(state->error);
}

awaitable<void> Connection::AwaitEitherSide() {
  const std::function<void()> notify = [self = shared_from_this()] { self->Notify(); };
  while (!client.Poll() && !(server && server->Poll())) {
    client.WhenReadable(notify);
    if (server) server->WhenReadable(notify);
    co_await Changed();
    client.CancelWaits();
    if (server) server->CancelWaits();
  }
}

awaitable<void> Connection::Copy(Stream& from, Stream& to) {
  for (;;) {
    const bool more = co_await from.AwaitInput();
    if (!more) break;
    to.Queue(from.received());
    from.Consume(from.received().size());
    co_await to.Flush();
  }
  co_await to.EndOutput(&from);
}

awaitable<void> Connection::CopyBothWays() {
  if (!server) co_return;
  Tasks tasks;
  tasks.push_back(Copy(client, *server));
  tasks.push_back(Copy(*server, client));
  co_await RunAll(std::move(tasks));
}

awaitable<void> Connection::Dismiss() {
  boost::asio::steady_timer deadline(changed_.get_executor(), kDismissal);
  deadline.async_wait([self = shared_from_this()](const boost::system::error_code& error) {
    if (!error) self->Close();
  });
  co_await client.EndOutput();
  for (bool more = true; more;) {
    client.Consume(client.received().size());
    more = co_await client.Receive();
  }
  Close();
}

void Connection::Close() {
  closed_ = true;
  client.Close();
  if (server) server->Close();
  Notify();
}

void Connection::Reset() {
  client.Reset();
  if (server) server->Reset();
  Close();
}

}  // namespace agentjail
