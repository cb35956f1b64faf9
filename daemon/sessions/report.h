#pragma once

#include <set>
#include <string>

#include "daemon/sessions/git.h"
#include "proto/session.pb.h"
#include "proto/session_store.pb.h"

// Fills in the messages that a review makes.
namespace agentjail::sessions {

// "a, b and 3 more".
std::string NameSome(const std::set<std::string>& names);

bool HasConflict(const v1::SessionChanges& report, const std::string& path);
void AddConflict(v1::SessionChanges& report, const std::string& path, const std::string& reason);
void AddLeftBehind(v1::SessionChanges& report, const std::string& notice);
void AddRef(v1::SessionChanges& report, const std::string& repository, const std::string& name,
            const Id& before, const Id& after, const std::string& detail);

// Lists the refs that steps change, which were planned earlier.
void DescribeRefs(const v1::StoredApply& steps, v1::SessionChanges& report);

void SetStep(v1::StoredApply::Step& step, const std::string& path, const Entry& before,
             const Entry& after);

}  // namespace agentjail::sessions
