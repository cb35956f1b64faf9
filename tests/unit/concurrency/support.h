#pragma once

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace agentjail {

// Runs `work` on `count` threads at once, and waits for them all.
inline void OnThreads(int count, const std::function<void(int index)>& work) {
  // ThreadSanitizer cannot see spdlog, a library built without it, guard its own first use.
  spdlog::set_level(spdlog::level::warn);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
  for (std::thread& thread : threads) thread.join();
}

inline bool Eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 60000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

struct ScratchDirectory {
  ScratchDirectory() {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("mkdtemp " + path);
    path = std::filesystem::canonical(path);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path); }

  std::string path = testing::TempDir() + "agentjail-threads-XXXXXX";
};

}  // namespace agentjail
