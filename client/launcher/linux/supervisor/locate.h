#pragma once

#include <string>

#include "base/unique_fd.h"
#include "client/launcher/linux/supervisor/call.h"

namespace agentjail::supervisor {

// What a caller's path names. `directory` was opened through no link, so an operation on `name`
// that follows none acts on exactly `path`, whatever the sandbox does meanwhile.
struct Place {
  std::string path;  // Canonical.
  UniqueFd directory;
  std::string name;  // Keeps a final slash.
};

// Resolves `text` as the kernel would for the caller, from its descriptor `start` or AT_FDCWD.
Place Locate(const Call& call, int start, const std::string& text, bool follow);

// openat(2) that follows no link. Returns an empty descriptor and sets errno on failure.
UniqueFd OpenExactly(int directory, const std::string& name, int flags, mode_t mode = 0);

// The canonical path of an open file, or for a pipe and the like, text that starts with no slash.
std::string PathOfLink(const std::string& link);

}  // namespace agentjail::supervisor
