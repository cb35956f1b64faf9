#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "policy/host.h"

namespace agentjail {

class NameIndex;

// This machine's files. Safe to call from any thread.
class LocalHost : public Host {
 public:
  explicit LocalHost(NameIndex& names) : names_(&names) {}

  // The files as a process inside a sandbox sees them. Searches find nothing.
  explicit LocalHost(pid_t pid) : root_("/proc/" + std::to_string(pid) + "/root") {}

  Node Stat(const std::string& path) const override;
  std::string LinkTarget(const std::string& path) const override;
  std::vector<DirectoryEntry> List(const std::string& directory, size_t limit) const override;
  std::optional<std::string> Read(const std::string& path, size_t limit) const override;
  NameMatches Find(const NameSearch& search) const override;

 private:
  std::string root_;
  NameIndex* names_ = nullptr;
};

// Asks about each path once: a launch resolves some 150 that share their parents. For one thread.
class RememberingHost : public Host {
 public:
  explicit RememberingHost(const Host& host) : host_(host) {}

  Node Stat(const std::string& path) const override;
  std::string LinkTarget(const std::string& path) const override { return host_.LinkTarget(path); }
  std::vector<DirectoryEntry> List(const std::string& directory, size_t limit) const override;
  std::optional<std::string> Read(const std::string& path, size_t limit) const override {
    return host_.Read(path, limit);
  }
  NameMatches Find(const NameSearch& search) const override { return host_.Find(search); }

 private:
  const Host& host_;
  mutable std::unordered_map<std::string, Node> nodes_;
  mutable std::map<std::string, std::vector<DirectoryEntry>, std::less<>> listings_;  // Whole ones.
};

std::vector<DirectoryEntry> ListDirectory(const std::string& directory, size_t limit);

}  // namespace agentjail
