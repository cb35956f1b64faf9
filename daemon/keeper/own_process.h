#pragma once

#include <string>

#include "base/unique_fd.h"

// What the daemon's two processes do to themselves, in each system's way (linux/, macos/).
namespace agentjail {

// Call first. Keeps freed memory from piling up, and lets go of the pages of libraries that only
// the loader read: they are most of an idle process.
void StartSmall();

// For a process that has gone idle. It lets go of the libraries' pages again, too.
void ReturnFreeMemory();

// The file that this process was started from, even once it is replaced; none if the system cannot
// run a program by its descriptor.
UniqueFd OpenOwnProgram();

// A path by which this process's children can run `program`.
std::string PathToRun(int program);

}  // namespace agentjail
