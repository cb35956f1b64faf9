#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

namespace agentjail::sessions {

// A file is held in memory while it is compared or merged.
inline constexpr size_t kMaxFileBytes = size_t{1} << 30;

// Relative paths, in which "" is the root.
std::string Beneath(std::string_view directory, std::string_view name);
std::string DirectoryOf(std::string_view path);
std::string NameOf(std::string_view path);
bool IsWithin(std::string_view directory, std::string_view path);
std::string Within(const std::string& directory, const std::string& path);  // Undoes Beneath.

// Changes whenever the file does.
uint64_t StampOf(const struct stat& status);

// The files beneath a directory that a sandbox may have prepared, or may be changing: no link is
// followed, and nothing blocks. For one thread.
class Tree {
 public:
  struct Content {
    std::string bytes;  // A link's target.
    struct stat status;
  };

  explicit Tree(const std::string& root);

  // Valid until the next call. It is -1, with errno set, unless each component is a directory.
  int Directory(std::string_view path);

  // Call after a directory was removed.
  void Forget() { last_.reset(); }

  std::optional<struct stat> Stat(std::string_view path);

  // Nothing unless it is a readable file of at most `limit` bytes, or a link.
  std::optional<Content> Read(std::string_view path, size_t limit = kMaxFileBytes);

  // "" unless it is such a file.
  std::string Text(std::string_view path, size_t limit);

  // Visits all beneath `directory`, and enters where `visit` returns true. Returns the directories
  // that could not be entered.
  using Visitor = std::function<bool(const std::string& path, const struct stat& status)>;
  std::vector<std::string> Walk(const std::string& directory, const Visitor& visit);

 private:
  UniqueFd root_;
  UniqueFd last_;
  std::string last_path_;
};

}  // namespace agentjail::sessions
