#pragma once

#include <string>
#include <string_view>
#include <vector>

// What every program must agree on about sessions.
namespace agentjail {

// Why `name` cannot name a session, with the remedy; empty if it can.
std::string SessionNameProblem(std::string_view name);
std::string NewSessionName();

std::string SessionsDirectory(std::string_view state_directory);
std::string SessionDirectory(std::string_view state_directory, std::string_view name);
std::string SessionCopy(std::string_view state_directory, std::string_view name);

// What this machine holds of the remote session with that ID.
std::string FetchedDirectory(std::string_view state_directory, std::string_view id);

// The output of its detached launches.
std::string SessionLog(std::string_view state_directory, std::string_view name);

// An agent's command line, changed to go on with a conversation: the one with that ID, or else the
// latest. It stays as it is if it chooses a conversation itself, or starts none.
std::vector<std::string> ContinueArguments(std::string_view agent, std::vector<std::string> argv,
                                           const std::string& conversation);

}  // namespace agentjail
