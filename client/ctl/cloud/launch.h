#pragma once

#include "client/ctl/session/backend.h"

// Each starts a command in a session's pod, or joins the one that runs, and returns its exit
// status.
namespace agentjail::cloud {

int Launch(const ctl::Options& options, const ctl::SessionLaunch& launch);
int Resume(const ctl::Options& options, const std::string& name,
           const std::vector<std::string>& arguments, bool detach);

}  // namespace agentjail::cloud
