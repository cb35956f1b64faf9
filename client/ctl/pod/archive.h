#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

// A directory as a stream: tar with zstd. Paths are relative to the directory, and no link is
// followed. Failures are exceptions.
namespace agentjail::pod {

enum class Packing { kWhole, kAsInBase, kLeftOut };

using PathVisitor = std::function<bool(const std::string& path, const struct stat& status)>;
using ByteSink = std::function<void(std::string_view bytes)>;
using ByteSource = std::function<std::string()>;  // Empty at the end.

// Parents come first. It enters the directories for which `visit` returns true.
void WalkTree(const std::string& root, const PathVisitor& visit);

struct PackOptions {
  std::function<Packing(const std::string& path, const struct stat& status)> choose;
  std::function<void(size_t bytes)> progress;
};
void Pack(const std::string& root, const ByteSink& sink, const PackOptions& options = {});

// Fills the empty directory `root`, and writes nowhere else, whatever the stream holds. A file that
// was packed kAsInBase is linked to its namesake in `base`. Both paths are canonical.
void Unpack(const ByteSource& source, const std::string& root, const std::string& base = "");

}  // namespace agentjail::pod
