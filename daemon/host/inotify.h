#pragma once

#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>
#include <string_view>

namespace agentjail {

// Calls `visit(event, name)` for each event that is queued on a non-blocking descriptor.
template <typename Visit>
void DrainInotify(int fd, Visit visit) {
  char buffer[16384];
  for (ssize_t size = 0; (size = read(fd, buffer, sizeof buffer)) > 0;) {
    for (ssize_t offset = 0; offset < size;) {
      inotify_event event;
      std::memcpy(&event, buffer + offset, sizeof event);
      visit(event, std::string_view(event.len > 0 ? buffer + offset + sizeof event : ""));
      offset += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
}

}  // namespace agentjail
