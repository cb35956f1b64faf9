#pragma once

#include <fcntl.h>

#include <string>
#include <vector>

// For directories that a sandbox may have prepared: no link is followed.
namespace agentjail {

inline constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

std::vector<std::string> NamesIn(int directory);

// Whatever its modes and depth. An absent path is no error.
void RemoveTree(const std::string& path);

}  // namespace agentjail
