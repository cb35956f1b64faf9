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

  bool followed = false;      // `name` was no link, or the lookup would have gone on.
  bool through_link = false;  // A link was passed, which may lead elsewhere by now.

  // In place of `directory` and `name`, a file of the caller's that has no name, as /dev/fd/3 can
  // be. `path` is then the name that it had, or for a pipe and the like starts with no slash.
  UniqueFd nameless;
};

// Thrown when another process has replaced what a Place names. The call is then served anew.
struct PlaceChanged : std::exception {};
inline constexpr int kMaxAttempts = 100;

// Resolves `text` as the kernel would for the caller, from its descriptor `start` or AT_FDCWD.
Place Locate(const Call& call, int start, const std::string& text, bool follow);

// The S_IFMT bits, or 0 if nothing is there.
mode_t TypeAt(const Place& place);

// An O_PATH descriptor of the file itself.
UniqueFd Pin(const Place& place);

// openat(2) that follows no link. Returns an empty descriptor and sets errno on failure.
UniqueFd OpenExactly(int directory, const std::string& name, int flags, mode_t mode = 0);

// The canonical path of an open file, or for a pipe and the like, text that starts with no slash.
std::string PathOfLink(const std::string& link);

}  // namespace agentjail::supervisor
