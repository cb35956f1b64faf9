#pragma once

#include <string>

#include "daemon/sessions/objects.h"
#include "proto/session.pb.h"
#include "proto/session_store.pb.h"

// All that changes the project's files, index and refs. `notes` is the journal's directory.
namespace agentjail::sessions {

// Reports as conflicts the steps that find neither their old state nor their new one.
void CheckSteps(const v1::StoredApply& steps, v1::SessionChanges& report);

// Throws UserError if git holds a lock that the steps need. One that a killed apply left is freed.
void RequireUnlocked(const v1::StoredApply& steps, const std::string& notes);

// Takes each step that finds its old state, and reports as CheckSteps does. Returns false if a
// conflict kept a ref or an index as it was.
bool TakeSteps(const v1::StoredApply& steps, Objects& objects, const std::string& notes,
               v1::SessionChanges& report);

}  // namespace agentjail::sessions
