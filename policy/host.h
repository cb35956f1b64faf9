#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

enum class NodeKind { kAbsent, kFile, kDirectory, kSymlink, kSocket, kDevice, kOther };

struct Node {
  NodeKind kind = NodeKind::kAbsent;
  uint32_t owner = 0;
  uint32_t mode = 0;
};

struct DirectoryEntry {
  std::string name;
  NodeKind kind;
};

// A search of a whole tree for file names.
struct NameSearch {
  std::string root;
  std::vector<std::string> names;  // Globs.
  bool untracked_only = false;     // Skips what git tracks, and the directories that it ignores.
};

struct NameMatches {
  std::vector<std::string> paths;
  bool complete = true;  // False if the search reached its bound.
};

// Facts about the machine. policy/ makes no system calls: it asks this instead. What cannot be
// examined counts as absent. Paths are absolute.
class Host {
 public:
  virtual ~Host() = default;

  // Does not follow a final link.
  virtual Node Stat(const std::string& path) const = 0;
  virtual std::string LinkTarget(const std::string& path) const = 0;

  // Stops after `limit` entries.
  virtual std::vector<DirectoryEntry> List(const std::string& directory, size_t limit) const = 0;

  // Nothing unless `path` is a regular file of at most `limit` bytes.
  virtual std::optional<std::string> Read(const std::string& path, size_t limit) const = 0;
  virtual NameMatches Find(const NameSearch& search) const = 0;
};

struct ResolvedPath {
  std::string path;  // Canonical; the part that does not exist is kept as written.
  NodeKind kind = NodeKind::kAbsent;
  std::vector<std::string> links;  // Each link followed on the way.
};

// Follows links as the kernel would. A loop resolves to an absent path.
ResolvedPath ResolvePath(const Host& host, std::string_view path);

}  // namespace agentjail
