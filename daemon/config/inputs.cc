#include "daemon/config/inputs.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <filesystem>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/system.h"

namespace agentjail {
namespace {

constexpr int64_t kSecond = 1000000000;
constexpr size_t kMaxListedFiles = 256;

[[noreturn]] void Unreadable(const std::string& name, const std::string& cause) {
  throw UserError(name + ": cannot be read (" + cause + "); mend its owner and mode, or remove it");
}

}  // namespace

Inputs::Stamp Inputs::StampOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == -1) return {0, errno};
  return {ChangeTime(status).tv_sec * kSecond + ChangeTime(status).tv_nsec,
          static_cast<int64_t>(status.st_ino),
          static_cast<int64_t>(status.st_dev),
          status.st_size,
          status.st_mode,
          status.st_uid};
}

void Inputs::Note(const std::string& path) {
  const int64_t changed = stamps_.try_emplace(path, StampOf(path)).first->second[0];
  // A file's clock is coarse: a second change within one tick would leave the same stamp.
  const int64_t tick = changed % kSecond == 0 ? 2 * kSecond : kSecond / 50;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  too_recent_ |= std::abs(now.count() - changed) < tick;
}

std::optional<std::string> Inputs::Read(const std::string& path, const std::string& name,
                                        size_t limit) {
  if (path == "/dev/stdin" || Contains("/dev/fd", path) || Contains("/proc/self", path)) {
    throw UserError(name + ": the daemon cannot read your descriptors; save it as a file");
  }
  Note(path);
  struct stat status = {};
  if (stat(path.c_str(), &status) == -1) {
    if (errno != ENOENT && errno != ENOTDIR) Unreadable(name, std::strerror(errno));
    if (ReadLink(path)) throw UserError(name + ": is a link to nothing; mend or remove it");
    return std::nullopt;
  }
  // `--policy /dev/null` is the usual way to ask for no file.
  if (!S_ISREG(status.st_mode) && path != "/dev/null") {
    throw UserError(name + ": is not a regular file; replace it with one");
  }
  if (static_cast<size_t>(status.st_size) > limit) {
    throw UserError(name + ": larger than the limit of " + std::to_string(limit >> 20) +
                    " MiB; shorten it");
  }
  try {
    auto bytes = ReadFile(path, limit);
    AppendField(content_, path);
    AppendField(content_, Sha256Digest(bytes.value_or("")));
    return bytes;
  } catch (const std::system_error& error) {
    Unreadable(name, error.code().message());
  }
}

std::vector<std::string> Inputs::List(const std::string& directory, const std::string& name) {
  Note(directory);
  directories_.push_back(directory);
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    std::string file = entry.path().filename();
    if (!file.starts_with('.')) names.push_back(std::move(file));
    if (names.size() > kMaxListedFiles) {
      throw UserError(name + ": holds more than the limit of 256 files; merge some");
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) Unreadable(name, error.message());
  std::ranges::sort(names);
  for (const std::string& file : names) AppendField(content_, file);
  return names;
}

bool Inputs::Unchanged() const {
  return !too_recent_ && std::ranges::all_of(stamps_, [](const auto& input) {
    return StampOf(input.first) == input.second;
  });
}

std::vector<std::string> Inputs::paths() const {
  std::vector<std::string> paths;
  paths.reserve(stamps_.size());
  for (const auto& [path, stamp] : stamps_) paths.push_back(path);
  return paths;
}

std::string Inputs::Fingerprint() const { return Sha256Digest(content_); }

}  // namespace agentjail
