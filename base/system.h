#pragma once

#include <spawn.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <ctime>
#include <string>

#include "base/unique_fd.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS has none.

// What each system does in its own way (linux/, macos/), besides base/descriptors.h.
namespace agentjail {

enum class System { kLinux, kMacos };
System ThisSystem();

// Files.

timespec ChangeTime(const struct stat& status);
timespec ModificationTime(const struct stat& status);

// Opens a directory, beneath `root` or AT_FDCWD, for use in the *at calls. It follows no link,
// since a sandbox may have made one. `directory` is canonical.
UniqueFd OpenWithoutLinks(int root, const std::string& directory);

// The same for any path, whose last component alone must not be a link.
UniqueFd OpenDirectoryHandle(const std::string& directory);

// A path that leads to an open directory, wherever that is now.
std::string PathThrough(int directory);

// As rename(2), but fails with EEXIST instead of replacing `to`.
int RenameIfAbsent(const std::string& from, const std::string& to);

// This process.

// Canonical.
std::string ProgramPath();
void NameThisThread(const char* name);
void RaiseDescriptorLimit();

// Whether it is in a sandbox of ours that has no mounts.
bool IsConfinedInPlace();

// Canonical. Only macOS has one.
std::string UserTemporaryDirectory();

// Other processes.

// A descriptor that becomes readable when the process exits. Throws std::system_error.
UniqueFd OpenProcess(pid_t pid);

// The process at the other end of a Unix socket; 0 if it is out of this one's sight.
pid_t PeerProcess(int socket);

// fork for a child that only execs, and so calls only what is safe in a signal handler: these next
// two are.
pid_t ForkToExec();
void CloseFrom(int first);

// As execve, but runs a script that has no #! line as a shell does. `program` holds a slash.
void ExecProgram(const char* program, char* const* argv, char* const* environment);

// Call after the other actions, which must set up each descriptor below `first`. Returns flags to
// add to those of posix_spawnattr_setflags.
[[nodiscard]] int CloseOnSpawnFrom(posix_spawn_file_actions_t& actions, int first);

}  // namespace agentjail
