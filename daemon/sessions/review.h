#pragma once

#include <atomic>

#include "daemon/sessions/changes.h"

// Diff, apply and undo, for a session that no other thread is reviewing.
namespace agentjail::sessions {

// Completes the file `base` of a local session, unless `cancelled`.
void RecordBase(const Places& places, const std::atomic<bool>& cancelled);

v1::SessionChanges Diff(const Places& places, const v1::SessionReview& review, const Guard& guard);
v1::SessionChanges Apply(const Places& places, const v1::SessionReview& review, const Guard& guard);
v1::SessionChanges Undo(const Places& places, const v1::SessionReview& review);

}  // namespace agentjail::sessions
