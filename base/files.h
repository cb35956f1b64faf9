#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/unique_fd.h"

namespace agentjail {

// open(2) with O_CLOEXEC; throws on failure.
UniqueFd Open(const std::string& path, int flags, mode_t mode = 0);

// Reads to the end of input. Throws UserError, naming `what`, past `limit` bytes.
std::string ReadAll(int fd, size_t limit, std::string_view what);
void WriteAll(int fd, std::string_view data, std::string_view what);

// Returns nothing if the file is absent; throws on any other failure. Never blocks on a FIFO.
std::optional<std::string> ReadFile(const std::string& path, size_t limit);

// Readers see the old content or the new, never a part. A link at `path` is replaced.
void WriteFileAtomically(const std::string& path, std::string_view data, mode_t mode = 0600);

// Makes `path` and its missing parents.
void MakeDirectories(const std::string& path, mode_t mode = 0700);

// Returns nothing if `path` is not a link.
std::optional<std::string> ReadLink(const std::string& path);
std::string CurrentDirectory();
std::string RandomBytes(size_t count);

// Prints one line on standard error, made printable.
void PrintDiagnostic(std::string_view program, std::string_view message);

}  // namespace agentjail
