#include "daemon/network/async.h"

#include <spdlog/spdlog.h>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <future>
#include <thread>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace agentjail::net {
namespace {

// Peers go away all the time, and what matters to the user is in the audit log.
void LogTaskFailure(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    spdlog::debug("network: {}", Printable(error.what()));
  }
}

Task<> CatchInto(Task<> task, std::exception_ptr& failure) {
  try {
    co_await std::move(task);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
}

}  // namespace

void Scope::Spawn(Task<> task) {
  if (closed_) return;
  const Signal signal = *tasks_.insert(std::make_shared<asio::cancellation_signal>()).first;
  auto on_end = [self = shared_from_this(), owner = owner_.lock(),
                 signal](const std::exception_ptr& failure) {
    self->tasks_.erase(signal);
    LogTaskFailure(failure);
  };
  asio::co_spawn(executor(), std::move(task),
                 asio::bind_cancellation_slot(signal->slot(), std::move(on_end)));
}

Task<bool> Scope::Within(Clock::duration limit, Task<> task) {
  if (closed_) throw boost::system::system_error(asio::error::operation_aborted);
  const auto self = shared_from_this();
  const Signal signal = *tasks_.insert(std::make_shared<asio::cancellation_signal>()).first;
  const auto expired = std::make_shared<bool>(false);
  asio::steady_timer timer(executor(), limit);
  timer.async_wait([self, signal, expired](const boost::system::error_code& cancelled) {
    if (cancelled || !self->tasks_.contains(signal)) return;
    *expired = true;
    signal->emit(asio::cancellation_type::terminal);
  });
  const asio::cancellation_state caller = co_await asio::this_coro::cancellation_state;
  if (caller.cancelled() == asio::cancellation_type::none && caller.slot().is_connected()) {
    caller.slot().assign([signal](asio::cancellation_type type) { signal->emit(type); });
  }
  try {
    co_await asio::co_spawn(executor(), std::move(task),
                            asio::bind_cancellation_slot(signal->slot(), asio::use_awaitable));
  } catch (const std::exception&) {
    tasks_.erase(signal);
    if (!*expired) throw;
  }
  tasks_.erase(signal);
  co_return !*expired;
}

void Scope::Close() {
  closed_ = true;
  for (const Signal& signal : std::set(tasks_)) signal->emit(asio::cancellation_type::terminal);
}

void Scope::CloseAfter(Clock::duration grace) {
  grace_.expires_after(grace);
  grace_.async_wait([weak = weak_from_this()](const boost::system::error_code&) {
    if (const auto self = weak.lock()) self->Close();
  });
}

void Event::Signal() {
  happened_ = true;
  timer_.cancel();
}

Task<> Event::Wait() {
  while (!happened_) co_await Doze(timer_);
}

Task<> Sleep(Clock::duration duration) {
  asio::steady_timer timer(co_await asio::this_coro::executor, duration);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<> Doze(asio::steady_timer& timer) {
  boost::system::error_code woken;
  co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, woken));
}

Task<> Readable(Socket& socket) {
  return socket.async_wait(Socket::wait_read, asio::use_awaitable);
}

Task<> Readable(Descriptor& descriptor) {
  return descriptor.async_wait(Descriptor::wait_read, asio::use_awaitable);
}

Task<> Writable(Socket& socket) {
  return socket.async_wait(Socket::wait_write, asio::use_awaitable);
}

Task<> Exceptional(Socket& socket) {
  return socket.async_wait(Socket::wait_error, asio::use_awaitable);
}

Task<> Both(Task<> first, Task<> second) {
  using asio::experimental::awaitable_operators::operator&&;
  co_await (std::move(first) && std::move(second));
}

Task<> Either(Task<> first, Task<> second) {
  using asio::experimental::awaitable_operators::operator||;
  // The operator waits for a success, so a failure has to look like one.
  std::exception_ptr failures[2];
  const auto winner = co_await (CatchInto(std::move(first), failures[0]) ||
                                CatchInto(std::move(second), failures[1]));
  if (failures[winner.index()]) std::rethrow_exception(failures[winner.index()]);
}

Task<> RunOffThread(std::function<void()> work) {
  // A bell rather than a posted handler, since the thread may outlast the event loop too.
  const Executor executor = co_await asio::this_coro::executor;
  Descriptor done(executor, MakeBell().release());
  UniqueFd bell(Check(fcntl(done.native_handle(), F_DUPFD_CLOEXEC, 0), "duplicate", "a bell"));
  std::packaged_task<void()> job(std::move(work));
  std::future<void> result = job.get_future();
  std::thread([job = std::move(job), bell = std::move(bell)]() mutable {
    job();
    RingBell(bell.get());
  }).detach();
  co_await Readable(done);
  result.get();
}

}  // namespace agentjail::net
