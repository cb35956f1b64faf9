#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.h"

// Reading and writing an agent's files, which a sandbox may have tampered with.
namespace agentjail::agents {

// Files that are larger are shared with the sandbox rather than copied.
inline constexpr size_t kMaxCopiedBytes = size_t{1} << 20;

using FileText = std::optional<std::string>;  // Nothing for an absent file.

// Nothing unless `path` itself is a regular file of at most `limit` bytes.
FileText ReadRegularFile(const std::string& path, size_t limit);

// For files of our own, which need not survive a power cut.
void WriteNewFile(const std::string& path, std::string_view text, mode_t mode = 0600);
void ReplaceOwnFile(const std::string& path, std::string_view text);

// A new file that holds `text`, with the mode and the time of `original` if that exists.
void WriteCopy(const std::string& path, std::string_view text, const std::string& original);

// Replaces `path` atomically and keeps its mode, unless it no longer holds `expected`.
[[nodiscard]] bool ReplaceIfUnchanged(const std::string& path, const FileText& expected,
                                      std::string_view text);

// A name in a directory that is reached through no link: another sandbox may be able to make one.
class PathWithoutLinks {
 public:
  explicit PathWithoutLinks(const std::string& canonical);
  const std::string& get() const { return path_; }

 private:
  UniqueFd directory_;
  std::string path_;
};

}  // namespace agentjail::agents
