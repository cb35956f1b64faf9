#pragma once

#include <sys/stat.h>

#include <string>

#include "base/unique_fd.h"

namespace agentjail::sessions {

// Makes `name` in `directory` with the content of the open file `from`, sharing its blocks where
// the file system can. Each system has its own (linux/, macos/).
UniqueFd CloneFile(int from, const struct stat& status, int directory, const std::string& name);

}  // namespace agentjail::sessions
