#include "daemon/agents/shared_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <optional>
#include <tuple>

#include "base/system.h"

namespace agentjail::agents {
namespace {

// The sticky bit tells a stand-in from a lock that the agent made.
constexpr mode_t kStandInMode = S_ISVTX | 0700;

std::optional<struct stat> StatusOf(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

bool IsStandIn(const struct stat& status) { return (status.st_mode & S_ISVTX) != 0; }

bool IsSameTime(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

void SetTime(const std::string& path, const timespec& time) {
  const timespec times[] = {time, time};
  utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

}  // namespace

bool SharedLock::IsStale(const struct stat& status) const {
  return time(nullptr) - ModificationTime(status).tv_sec > lock_.stale.count();
}

bool SharedLock::IsHeldInside() const {
  const auto inside = StatusOf(paths_.inside);
  return inside && S_ISDIR(inside->st_mode) && !IsStandIn(*inside) && !IsStale(*inside);
}

bool SharedLock::OwnsReal() const {
  const auto marker = StatusOf(paths_.marker);
  const auto real = marker ? StatusOf(paths_.real) : std::nullopt;
  return real && IsSameTime(ModificationTime(*marker), ModificationTime(*real));
}

void SharedLock::Touch() const {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  SetTime(paths_.real, now);
  const UniqueFd marker(open(paths_.marker.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  // As the file system has rounded it.
  if (const auto real = StatusOf(paths_.real)) SetTime(paths_.marker, ModificationTime(*real));
}

// With the holder's time, by which the agent tells whether that is still alive.
void SharedLock::ShowStandIn(const struct stat& real) const {
  if (mkdir(paths_.inside.c_str(), kStandInMode) == 0) {
    std::ignore =
        fchmodat(AT_FDCWD, paths_.inside.c_str(), kStandInMode, AT_SYMLINK_NOFOLLOW);  // For macOS.
  }
  const auto inside = StatusOf(paths_.inside);
  if (inside && IsStandIn(*inside) &&
      ModificationTime(*inside).tv_sec != ModificationTime(real).tv_sec) {
    SetTime(paths_.inside, ModificationTime(real));
  }
}

void SharedLock::Begin(bool sandbox_lives) {
  if (lock_.kind == AgentLock::Kind::kFlock) return;
  was_held_ = held_ = OwnsReal();
  wanted_ = sandbox_lives && IsHeldInside();
  contested_ = wanted_ && !TryTake();
  // Only the agent's own signs of life keep the real lock fresh.
  if (const auto inside = StatusOf(paths_.inside); inside && wanted_ && held_) {
    if (!IsSameTime(inside_time_, ModificationTime(*inside))) Touch();
    inside_time_ = ModificationTime(*inside);
  }
  const auto real = held_ ? std::nullopt : StatusOf(paths_.real);
  held_by_another_ = real.has_value();
  if (real && sandbox_lives) ShowStandIn(*real);
}

bool SharedLock::TryTake() {
  if (held_) return true;
  const char* real = paths_.real.c_str();
  // Where no lock can be made, nobody has one, and the write that follows says what is wrong.
  if (lock_.kind == AgentLock::Kind::kFlock) {
    flocked_.reset(open(real, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    return !flocked_ || flock(flocked_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }
  if (const auto status = StatusOf(paths_.real); status && IsStale(*status)) {
    if (rmdir(real) == -1 && errno != ENOENT) return true;
  }
  if (mkdir(real, 0700) == -1) return errno != EEXIST;
  Touch();
  held_ = true;
  return true;
}

void SharedLock::End(bool keep_holding) {
  flocked_.reset();
  if (lock_.kind == AgentLock::Kind::kFlock) return;
  if (held_ && !wanted_ && !keep_holding) {
    if (OwnsReal()) rmdir(paths_.real.c_str());
    unlink(paths_.marker.c_str());
    held_ = false;
  }
  const auto inside = held_by_another_ ? std::nullopt : StatusOf(paths_.inside);
  if (inside && IsStandIn(*inside)) rmdir(paths_.inside.c_str());
}

}  // namespace agentjail::agents
