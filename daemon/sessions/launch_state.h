#pragma once

#include <string>

#include "policy/spec.h"
#include "proto/launch.pb.h"
#include "proto/session_store.pb.h"

// What a session carries from one launch to the next, besides its files.
namespace agentjail::sessions {

// Notes the launch's command, flags and variables, but nothing that may be a secret.
void RememberLaunch(const v1::LaunchRequest& request, const Spec& spec, v1::StoredSession& record);

// Adds the remembered variables that this launch does not set.
void RestoreVariables(const v1::StoredSession& record, Spec& spec);

// Makes an agent go on with the latest conversation in its state `directory`, if there is one.
void ContinueConversation(Spec& spec, const std::string& directory);

}  // namespace agentjail::sessions
