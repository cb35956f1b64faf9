#pragma once

#include <map>
#include <string>

#include "daemon/sessions/changes.h"

// Works out an apply. Nothing here changes the project, apart from ExportCommits.
namespace agentjail::sessions {

struct Plan {
  Workspace& workspace;
  const Changes& changes;
  const Guard& guard;
  v1::SessionReview::OnConflict on_conflict;
  v1::SessionChanges& report;  // Gains the commits, conflicts and notices.
  v1::StoredApply steps;

  // Of each file that the session changed and that merges: the user's now, and the result.
  std::map<std::string, std::pair<Entry, Entry>> outcomes;
};

void PlanFiles(Plan& plan);
void ListCommits(Plan& plan);
void PlanCommits(Plan& plan);  // After PlanFiles.

// Gives the project's repositories the objects of the planned refs, which nothing refers to yet.
void ExportCommits(Plan& plan);

void AddConflict(v1::SessionChanges& report, const std::string& path, const std::string& reason);
void SetStep(v1::StoredApply::Step& step, const std::string& path, const Entry& before,
             const Entry& after);

}  // namespace agentjail::sessions
