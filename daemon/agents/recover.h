#pragma once

#include <string>

namespace agentjail {

class AuditSink;

// Saves what the agent of a dead sandbox left in its scratch directory, frees its locks and removes
// its placeholders. What cannot be saved is kept aside, and the next launch says where. Returns
// whether the directory may be removed; if not, call again later. Never throws.
bool RecoverAgentState(const std::string& scratch_directory, AuditSink& audit);

namespace agents {

// For an exit at which a file's lock is taken: moves the agent's state out of the scratch directory
// and saves it from there, once that is possible. Returns false if it could not be moved.
bool SaveInBackground(const std::string& scratch_directory);

}  // namespace agents
}  // namespace agentjail
