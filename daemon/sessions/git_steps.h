#pragma once

#include <string>
#include <vector>

#include "proto/session.pb.h"
#include "proto/session_store.pb.h"

// The steps in one of the project's repositories. See steps.h.
namespace agentjail::sessions {

using RepositorySteps = v1::StoredApply::Repository;

inline constexpr char kChangedSince[] = "you have changed it since";

// The files whose presence would make the steps fail.
std::vector<std::string> LocksFor(const std::string& project, const RepositorySteps& steps);

void CheckGitSteps(const std::string& project, const RepositorySteps& steps,
                   v1::SessionChanges& report);

// Returns false if a conflict kept one from being taken.
bool TakeGitSteps(const std::string& project, const RepositorySteps& steps,
                  v1::SessionChanges& report);

}  // namespace agentjail::sessions
