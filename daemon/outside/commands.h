#pragma once

#include <string>

#include "daemon/outside/caller.h"
#include "daemon/outside/process.h"

// Commands that run outside on a sandbox's behalf. Each returns when its command has ended, and
// throws UserError if it does not run.
namespace agentjail::outside {

void RunBypass(Caller& caller, const v1::OutsideRequest::Bypass& bypass);
void RunServer(Caller& caller, const std::string& name);

// Finds the program, and gives it the launch's environment. Throws CannotRun.
Command PlanCommand(const Spec& spec, const Host& host, std::vector<std::string> argv,
                    const std::string& directory);

}  // namespace agentjail::outside
