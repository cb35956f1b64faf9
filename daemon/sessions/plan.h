#pragma once

#include <map>
#include <string>

#include "daemon/sessions/changes.h"

namespace agentjail::sessions {

// An apply, as it is worked out. That changes nothing in the project.
struct Plan {
  Workspace& workspace;
  Changes& changes;
  const Guard& guard;
  const v1::SessionReview& review;
  v1::SessionChanges& report;  // Gains the commits, refs, conflicts and notices.
  v1::StoredApply steps;

  // Of each file that the session changed and that merges: the user's now, and the result.
  std::map<std::string, std::pair<Entry, Entry>> outcomes;

  // The commits that got new IDs, in any repository.
  std::map<Id, Id> rewritten;

  std::string obstacle;  // Why the steps cannot be taken now, if so.
};

void PlanFiles(Plan& plan);

}  // namespace agentjail::sessions
