#pragma once

#include <chrono>
#include <string>

#include "base/unique_fd.h"

// A pod's first process. It runs one command, and holds its streams while callers come and go.
namespace agentjail::pod {

int Serve(std::chrono::seconds idle_limit);

// The pod does not end by itself while this is open. There is none if it is ending already.
UniqueFd ConnectToServer();

// Where the output of commands without a terminal is kept.
std::string LogPath();

}  // namespace agentjail::pod
