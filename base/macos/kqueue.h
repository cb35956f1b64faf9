#pragma once

#include <fcntl.h>
#include <sys/event.h>

#include <cstdint>

#include "base/error.h"
#include "base/unique_fd.h"

// A kqueue is readable while it has an event, so one of its own stands in for each kind of
// descriptor that only Linux has. It cannot be sent to another process, and no child inherits it.
namespace agentjail {

inline UniqueFd MakeKqueue() {
  UniqueFd queue(Check(kqueue(), "kqueue"));
  fcntl(queue.get(), F_SETFD, FD_CLOEXEC);
  return queue;
}

// Returns -1 on failure.
inline int ChangeKqueue(int queue, uintptr_t subject, int16_t filter, uint16_t action,
                        uint32_t notes = 0, intptr_t data = 0) {
  const struct kevent change = {subject, filter, action, notes, data, nullptr};
  return kevent(queue, &change, 1, nullptr, 0, nullptr);
}

// Never waits. Returns false if there is no event.
inline bool TakeKqueueEvent(int queue, struct kevent& event) {
  const timespec no_wait{};
  return kevent(queue, nullptr, 0, &event, 1, &no_wait) == 1;
}

}  // namespace agentjail
