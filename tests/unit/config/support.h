#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/files.h"
#include "base/path.h"
#include "policy/config/build.h"

namespace agentjail {

inline constexpr char kTestHome[] = "/home/dev";

inline PolicyLayer UserFile(std::string_view text) {
  return ParseLayer(text, Layer::kUser, "policy.yaml");
}

inline PolicyLayer ProjectFile(std::string_view text, bool trusted) {
  PolicyLayer layer = ParseLayer(text, Layer::kProject, "project.yaml");
  layer.trusted = trusted;
  return layer;
}

inline PolicyLayer ManagedFile(std::string_view text) {
  return ParseLayer(text, Layer::kManaged, "managed.yaml");
}

inline Policy Combine(const std::vector<PolicyLayer>& layers) {
  return BuildPolicy(layers, kTestHome);
}

inline std::vector<std::string> ValuesOf(const Entries& entries) {
  std::vector<std::string> values;
  for (const Entry& entry : entries) values.push_back(entry.value);
  return values;
}

// The message of what `action` throws, or "" if it does not.
inline std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

inline bool Eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return condition();
}

class ScratchDirectory {
 public:
  ScratchDirectory() : path_(testing::TempDir() + "agentjail-config-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("mkdtemp " + path_);
    path_ = std::filesystem::canonical(path_);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  std::string operator/(std::string_view name) const { return JoinPath(path_, name); }

  void Write(std::string_view name, std::string_view content) const {
    MakeDirectories(std::string(ParentOf(*this / name)), 0755);
    WriteFileAtomically(*this / name, content, 0644);
  }

 private:
  std::string path_;
};

inline std::string ReadFixture(std::string_view name) {
  return ReadFile(JoinPath(CONFIG_FIXTURES, name), 1 << 20).value();
}

}  // namespace agentjail
