#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.h"

// The output of a detached session, as plain text in one file of bounded size. Once the oldest part
// is dropped, the first line says how many bytes are gone.
//
// A position counts all output so far, dropped or not.
namespace agentjail {

// A log that would pass this size keeps its newer half.
inline constexpr uint64_t kMaxSessionLogBytes = 32 << 20;

class SessionLogWriter {
 public:
  // Makes the file if it is absent. Throws std::system_error.
  explicit SessionLogWriter(std::string path);
  SessionLogWriter(const SessionLogWriter&) = delete;
  ~SessionLogWriter();

  // Never fails: what a full disk refuses is counted in a line of the log, once there is room.
  void Add(std::string_view output);

 private:
  size_t Append(std::string_view bytes);
  void DropOlderHalf(uint64_t size);

  const std::string path_;
  UniqueFd file_;
  uint64_t refused_ = 0;
};

class SessionLogReader {
 public:
  // The file need not exist yet.
  explicit SessionLogReader(std::string path, uint64_t position = 0)
      : path_(std::move(path)), position_(position) {}

  // The next block; nothing at the present end. Output that was dropped before it could be read
  // comes as a line that counts it.
  std::optional<std::string> Read();

  // A command's last output reaches the log a moment after it ends. This waits for that, but only
  // for some seconds, since a process that it left behind may hold the log open.
  void AwaitWriter() const;

 private:
  const std::string path_;
  uint64_t position_;
  UniqueFd file_;
  uint64_t dropped_ = 0;     // Before the output in `file_`,
  size_t notice_bytes_ = 0;  // and the length of the line that says so.
};

// Works out a reader's position from what it gave, for a caller at the far end of a pipe.
class SessionLogPosition {
 public:
  void Add(std::string_view bytes);
  uint64_t get() const { return position_; }

 private:
  uint64_t position_ = 0;
  std::string line_end_;
};

// The space that the log takes on the disk; 0 if there is none.
uint64_t SessionLogBytes(const std::string& path);

}  // namespace agentjail
