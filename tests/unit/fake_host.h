#pragma once

#include <map>
#include <string>

#include "policy/host.h"

namespace agentjail {

// A file tree in memory. Adding a path adds its parents.
class FakeHost : public Host {
 public:
  static constexpr uint32_t kUid = 1000;

  FakeHost& AddDirectory(const std::string& path);
  FakeHost& AddFile(const std::string& path, std::string content = "");
  FakeHost& AddLink(const std::string& path, std::string target);
  FakeHost& Add(const std::string& path, NodeKind kind, std::string content = "");

  Node Stat(const std::string& path) const override;
  std::string LinkTarget(const std::string& path) const override;
  std::vector<DirectoryEntry> List(const std::string& directory, size_t limit) const override;
  std::optional<std::string> Read(const std::string& path, size_t limit) const override;
  NameMatches Find(const NameSearch& search) const override;

 private:
  struct Item {
    NodeKind kind;
    std::string content;
  };
  std::map<std::string, Item> items_ = {{"/", {NodeKind::kDirectory}}};
};

}  // namespace agentjail
