#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/sessions/workspace.h"
#include "proto/session.pb.h"

namespace agentjail::sessions {

// Why a session may not put `entry` at a path of the project; empty if it may.
using Guard = std::function<std::string(const std::string& path, const Entry& entry)>;

// What a session did to its files. The content of each is in the workspace's objects.
struct Changes {
  struct Change {
    Entry before;  // A file's ID is empty if its content is no longer known.
    Entry after;
    std::string withheld;
    std::string elsewhere;           // Where it comes back, if not in the user's working tree.
    std::optional<Entry> next_base;  // What the next apply starts from, if not `after`.
  };

  std::map<std::string, Change> paths;   // Directories too, where one came or went.
  Entries base;                          // All that the changes start from.
  std::vector<std::string> left_behind;  // Notices of work that is not carried.
};

// The changes since `applied`, the applies so far; it also moves each repository's base past them.
Changes FindChanges(Workspace& workspace, const std::vector<v1::StoredApply>& applied,
                    const Guard& guard, bool with_ignored);

// Why the change of a file to `entry` is not carried; empty if it is.
std::string WhyWithheld(Workspace& workspace, const Guard& guard, const std::string& path,
                        const Entry& entry);

void DescribeChanges(Objects& objects, const Changes& changes, const v1::SessionReview& review,
                     v1::SessionChanges& into);

}  // namespace agentjail::sessions
