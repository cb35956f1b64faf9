#include "daemon/rpc/agent_sockets.h"

#include <sys/socket.h>

#include <atomic>
#include <future>

#include "base/descriptors.h"
#include "base/files.h"
#include "base/unix_socket.h"
#include "daemon/rpc/idle_timer.h"
#include "tests/unit/concurrency/support.h"

namespace agentjail {
namespace {

using namespace std::chrono_literals;

constexpr Throttle::Limits kNoLimits = {{1e9, 1e15}, {1e9, 1e15}, 1h};

TEST(AllowanceTest, RefillsUpToItsBurstAndBoundsItsDebt) {
  Allowance allowance(10, 2);
  const auto start = Allowance::Clock::now();
  allowance.Spend(10, start);
  EXPECT_LT(allowance.SolventAt(), start);
  allowance.Spend(4, start + 1s);
  EXPECT_EQ(allowance.SolventAt(), start + 2s);
  allowance.Spend(12, start + 1h);
  EXPECT_EQ(allowance.SolventAt(), start + 1h + 1s);
  allowance.Spend(1e9, start + 2h);
  EXPECT_EQ(allowance.SolventAt(), start + 2h + 4s);
}

TEST(ThrottleTest, GivesOneTurnAtATime) {
  Throttle throttle(kNoLimits);
  int unguarded = 0;
  OnThreads(8, [&](int) {
    for (int i = 0; i < 200; ++i) {
      const Throttle::Turn turn = throttle.Begin();
      const int seen = unguarded;
      std::this_thread::yield();
      unguarded = seen + 1;
      throttle.End(turn, {});
    }
  });
  EXPECT_EQ(unguarded, 1600);
}

TEST(ThrottleTest, ATurnThatBlocksLapses) {
  Throttle throttle({.longest_turn = 5ms});
  const Throttle::Turn blocked = throttle.Begin();
  EXPECT_EQ(throttle.Begin().number, blocked.number + 1);
}

TEST(ThrottleTest, EitherDebtIsWaitedOut) {
  for (const Throttle::Cost cost : {Throttle::Cost{1.05, 0}, Throttle::Cost{0, 105}}) {
    Throttle throttle({{1, 100}, {1, 100}, 1h});
    const auto start = std::chrono::steady_clock::now();
    throttle.End(throttle.Begin(), cost);
    throttle.Begin();
    EXPECT_GE(std::chrono::steady_clock::now() - start, 49ms);
  }
}

TEST(ThrottleTest, ClosingFreesAllWhoWait) {
  Throttle throttle(kNoLimits);
  throttle.Begin();
  OnThreads(6, [&](int index) {
    if (index == 5) return throttle.Close();
    EXPECT_EQ(throttle.Begin().number, 0);
  });
}

TEST(WorkersTest, NoTaskWaitsForAnother) {
  Workers workers;
  for (int round = 0; round < 5; ++round) {
    const auto arrived = std::make_shared<std::atomic<int>>(0);
    OnThreads(12, [&](int) {
      workers.Run([arrived] {
        ++*arrived;
        EXPECT_TRUE(Eventually([&] { return *arrived == 12; }));
      });
    });
    ASSERT_TRUE(Eventually([&] { return *arrived == 12; }));
  }
}

TEST(IdleTimerTest, FiresAfterEachSpellOfWork) {
  std::atomic<int> fired = 0;
  IdleTimer timer(2ms, [&] { ++fired; });
  for (int spell = 0; spell < 3; ++spell) {
    const int before = fired;
    OnThreads(4, [&](int) { timer.Touch(); });
    EXPECT_TRUE(Eventually([&] { return fired > before; }));
  }
}

TEST(EventLoopTest, WatchesComeAndGoOnManyThreads) {
  EventLoop loop("test");
  int on_the_loop = 0;
  OnThreads(4, [&](int) {
    for (int i = 0; i < 100; ++i) {
      Pipe pipe = MakePipe();
      const auto heard = std::make_shared<std::promise<void>>();
      std::future<void> done = heard->get_future();
      const EventLoop::Watch watch = loop.WhenReadable(std::move(pipe.reader), [&, heard](int fd) {
        char byte = 0;
        if (read(fd, &byte, 1) != 1) return;
        ++on_the_loop;
        heard->set_value();
      });
      WriteAll(pipe.writer.get(), "x", "a pipe");
      done.wait();
      loop.Await([&] { ++on_the_loop; });
    }
  });
  loop.Stop();
  EXPECT_EQ(on_the_loop, 800);
}

// One call of "/m" with the message "hi", as HTTP/2 frames.
constexpr char kWholeCall[] =
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
    "\0\0\x09\1\4\0\0\0\1\x83\x86\4\2/m\1\1x"
    "\0\0\7\0\1\0\0\0\1\0\0\0\0\2hi";

// What the server sent until `expected` came or it hung up.
std::string CallAt(const std::string& path, const std::string& expected) {
  const UniqueFd socket = ConnectUnix(path, SOCK_STREAM);
  send(socket.get(), kWholeCall, sizeof kWholeCall - 1, MSG_NOSIGNAL);
  std::string received;
  for (char buffer[512]; received.find(expected) == std::string::npos;) {
    const ssize_t size = recv(socket.get(), buffer, sizeof buffer, 0);
    if (size <= 0) break;
    received.append(buffer, size);
  }
  return received;
}

GrpcAnswer Echo(const AgentCaller& caller, const GrpcCall& call) {
  return {.content = caller.sandbox + call.method + call.message};
}

TEST(AgentSocketsTest, EachCallIsAnsweredAsItsOwnSandbox) {
  const ScratchDirectory scratch;
  AgentSockets sockets({Echo, [](const std::string&) {}}, kNoLimits);
  OnThreads(3, [&](int index) {
    const std::string name = "sandbox" + std::to_string(index);
    const std::string path = scratch.path + "/" + name;
    const EventLoop::Watch open = sockets.Open(ListenUnix(path, SOCK_STREAM), name);
    OnThreads(6, [&](int) {
      for (int i = 0; i < 10; ++i) {
        EXPECT_NE(CallAt(path, name + "/mhi").find(name + "/mhi"), std::string::npos);
      }
    });
  });
}

TEST(AgentSocketsTest, ASandboxPastItsShareIsDelayedAndReportedOnce) {
  const ScratchDirectory scratch;
  const std::string path = scratch.path + "/socket";
  std::atomic<int> reports = 0;
  const auto start = std::chrono::steady_clock::now();
  // A call counts for 302 bytes, so ten are paid for each second.
  AgentSockets sockets({Echo, [&](const std::string&) { ++reports; }}, {{1e9, 0}, {1e9, 3020}, 1h});
  const EventLoop::Watch open = sockets.Open(ListenUnix(path, SOCK_STREAM), "a");
  OnThreads(5, [&](int) { EXPECT_NE(CallAt(path, "a/mhi").find("a/mhi"), std::string::npos); });
  EXPECT_GE(std::chrono::steady_clock::now() - start, 399ms);
  EXPECT_EQ(reports, 1);
}

TEST(AgentSocketsTest, NoMoreThanTheLimitRunAtOnceAndClosingHangsUp) {
  const ScratchDirectory scratch;
  const std::string path = scratch.path + "/socket";
  std::atomic<size_t> running = 0;
  std::atomic<bool> released = false;
  const auto block = [&](const AgentCaller&, const GrpcCall&) {
    ++running;
    Eventually([&] { return released.load(); });
    return GrpcAnswer{.content = "late"};
  };
  AgentSockets sockets({block, [](const std::string&) {}}, {{1e9, 1e15}, {1e9, 1e15}, 1ms});
  EventLoop::Watch open = sockets.Open(ListenUnix(path, SOCK_STREAM), "a");
  std::thread callers([&] {
    OnThreads(48, [&](int) { EXPECT_EQ(CallAt(path, "late").find("late"), std::string::npos); });
  });
  EXPECT_TRUE(Eventually([&] { return running >= AgentSockets::kMaxConnections; }));
  open.reset();
  callers.join();
  released = true;
  sockets.Stop();
  EXPECT_EQ(running, AgentSockets::kMaxConnections);
}

}  // namespace
}  // namespace agentjail
