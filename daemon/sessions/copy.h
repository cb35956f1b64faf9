#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "policy/host.h"
#include "proto/session_store.pb.h"

namespace agentjail::sessions {

struct ProjectCopy {
  v1::StoredBase base;  // With stamps, and no content yet.
  std::vector<std::string> unreadable;
};

// Makes `copy`, whose repositories refer to nothing in `project`. Throws once `abandoned`, which
// any thread may call, returns true. `left_out` is relative to the project.
ProjectCopy CopyProject(const Host& host, const std::string& project, const std::string& copy,
                        const std::function<bool()>& abandoned,
                        const std::set<std::string>& left_out = {});

// The base of a copy that was made elsewhere, from the files in `directory`.
v1::StoredBase DescribeBase(const std::string& directory);

}  // namespace agentjail::sessions
