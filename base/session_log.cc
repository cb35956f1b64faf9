#include "base/session_log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace agentjail {
namespace {

constexpr std::string_view kNoticeStart = "[agentjail: ";
constexpr std::string_view kDroppedNoticeEnd = " bytes of earlier output were dropped]\n";
constexpr std::string_view kRefusedNoticeEnd = " bytes of output could not be written]\n";
constexpr size_t kLongestLogNotice = 80;
constexpr size_t kLogBlockBytes = 64 << 10;
constexpr int kLogWriterPatienceMilliseconds = 5000;

std::string LogNotice(uint64_t count, std::string_view end) {
  return std::string(kNoticeStart) + std::to_string(count) + std::string(end);
}

struct DroppedOutput {
  uint64_t count = 0;
  size_t notice_bytes = 0;
};

// Zeros unless `text` starts with the notice.
DroppedOutput ParseDroppedNotice(std::string_view text) {
  if (!text.starts_with(kNoticeStart)) return {};
  uint64_t count = 0;
  std::from_chars(text.data() + kNoticeStart.size(), text.data() + text.size(), count);
  const std::string notice = LogNotice(count, kDroppedNoticeEnd);
  if (count > UINT64_MAX / 4 || !text.starts_with(notice)) return {};
  return {count, notice.size()};
}

std::string ReadLogAt(int file, uint64_t offset, size_t size) {
  std::string block(size, '\0');
  block.resize(
      Check(pread(file, block.data(), size, static_cast<off_t>(offset)), "read a session's log"));
  return block;
}

// It was deleted, or replaced by its newer half.
bool LogIsUnlinked(int file) {
  struct stat status {};
  return fstat(file, &status) == -1 || status.st_nlink == 0;
}

// The lock tells readers that more may come.
UniqueFd OpenLogToWrite(const std::string& path, int flags) {
  UniqueFd file = Open(path, O_RDWR | O_APPEND | flags, 0600);
  flock(file.get(), LOCK_SH);
  return file;
}

}  // namespace

SessionLogWriter::SessionLogWriter(std::string path)
    : path_(std::move(path)), file_(OpenLogToWrite(path_, O_CREAT)) {}

SessionLogWriter::~SessionLogWriter() { Add(""); }

void SessionLogWriter::Add(std::string_view output) {
  if (refused_ > 0) {
    const std::string notice = "\n" + LogNotice(refused_, kRefusedNoticeEnd);
    if (Append(notice) == notice.size()) refused_ = 0;
  }
  refused_ += output.size() - (refused_ == 0 && !output.empty() ? Append(output) : 0);
}

// Returns how many bytes were written.
size_t SessionLogWriter::Append(std::string_view bytes) {
  try {
    if (LogIsUnlinked(file_.get())) file_ = OpenLogToWrite(path_, 0);
    const uint64_t size = Check(lseek(file_.get(), 0, SEEK_END), "examine", path_);
    if (size + bytes.size() > kMaxSessionLogBytes) DropOlderHalf(size);
  } catch (const std::system_error&) {
    return 0;
  }
  return std::max<ssize_t>(0, write(file_.get(), bytes.data(), bytes.size()));
}

void SessionLogWriter::DropOlderHalf(uint64_t size) {
  const DroppedOutput before = ParseDroppedNotice(ReadLogAt(file_.get(), 0, kLongestLogNotice));
  uint64_t cut = size - std::min(size / 2, kMaxSessionLogBytes / 2);
  cut += ReadLogAt(file_.get(), cut, kLogBlockBytes).find('\n') + 1;  // At a line, if one is near.

  const std::string draft = JoinPath(ParentOf(path_), "." + std::string(BaseName(path_)));
  try {
    UniqueFd newer = OpenLogToWrite(draft, O_CREAT | O_TRUNC);
    const uint64_t dropped = before.count + cut - before.notice_bytes;
    WriteAll(newer.get(), LogNotice(dropped, kDroppedNoticeEnd), draft);
    for (std::string block; !(block = ReadLogAt(file_.get(), cut, kLogBlockBytes)).empty();) {
      WriteAll(newer.get(), block, draft);
      cut += block.size();
    }
    // A session that was deleted meanwhile must not get its log back.
    if (LogIsUnlinked(file_.get())) throw std::system_error(ENOENT, std::generic_category());
    Check(rename(draft.c_str(), path_.c_str()), "replace", path_);
    file_ = std::move(newer);
  } catch (const std::system_error&) {
    unlink(draft.c_str());
    throw;
  }
}

std::optional<std::string> SessionLogReader::Read() {
  while (true) {
    // Looked at first: what is written before the file is replaced must still be read.
    const bool outdated = !file_ || LogIsUnlinked(file_.get());
    if (position_ < dropped_) {
      const uint64_t missed = dropped_ - position_;
      position_ = dropped_;
      return LogNotice(missed, kDroppedNoticeEnd);
    }
    if (file_) {
      std::string block =
          ReadLogAt(file_.get(), position_ - dropped_ + notice_bytes_, kLogBlockBytes);
      position_ += block.size();
      if (!block.empty()) return block;
    }
    if (!outdated) return std::nullopt;
    UniqueFd present(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (!present) return std::nullopt;
    file_ = std::move(present);
    const DroppedOutput dropped = ParseDroppedNotice(ReadLogAt(file_.get(), 0, kLongestLogNotice));
    dropped_ = dropped.count;
    notice_bytes_ = dropped.notice_bytes;
  }
}

void SessionLogReader::AwaitWriter() const {
  for (int waited = 0; waited < kLogWriterPatienceMilliseconds; waited += 10) {
    const UniqueFd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return;
    const bool held = flock(file.get(), LOCK_EX | LOCK_NB) == -1 && errno == EWOULDBLOCK;
    if (!held && !LogIsUnlinked(file.get())) return;
    usleep(10'000);
  }
}

void SessionLogPosition::Add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
    bytes.remove_prefix(part.size());
    position_ += part.size();
    line_end_ += part;
    line_end_.erase(0, line_end_.size() - std::min(line_end_.size(), kLongestLogNotice));
    if (!part.ends_with('\n')) return;
    if (const size_t start = line_end_.rfind(kNoticeStart); start != std::string::npos) {
      const DroppedOutput dropped = ParseDroppedNotice(std::string_view(line_end_).substr(start));
      position_ += dropped.count - dropped.notice_bytes;
    }
    line_end_.clear();
  }
}

uint64_t SessionLogBytes(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
}

}  // namespace agentjail
