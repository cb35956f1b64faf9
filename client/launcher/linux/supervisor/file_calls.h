#pragma once

#include <set>
#include <string>

#include "client/launcher/linux/supervisor/domains.h"
#include "client/launcher/linux/supervisor/locate.h"

namespace agentjail::supervisor {

// The entries of /dev/shm that the sandbox made. They go when it does.
class OwnSharedMemory {
 public:
  // False for an entry of /dev/shm that is someone else's, or beneath one.
  bool Permits(const Rights& rights, const std::string& path) const;

  // `path` was just made or removed.
  void Note(const std::string& path);
  void RemoveAll();

 private:
  std::set<std::string, std::less<>> entries_;
};

// Opens, makes, moves and removes files where the rules allow more than Landlock was given. All
// else is left to the kernel, so a caller that changes its arguments gains nothing. Returns false
// for any other call.
bool ServeFileCall(const Call& call, const Rights& rights, OwnSharedMemory& shared);

// Changes modes, owners, times, attributes and lengths, which Landlock does not guard. None of
// these is ever left to the kernel. Returns false for any other call.
bool ServeMetadataCall(const Call& call, const Rights& rights, const OwnSharedMemory& shared);

// Whether `path` is a terminal whose other end a process of the caller's domain holds.
bool IsOwnTerminal(const Call& call, const Rights& rights, const std::string& path);

}  // namespace agentjail::supervisor
