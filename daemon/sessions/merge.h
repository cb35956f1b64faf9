#pragma once

#include <map>
#include <optional>
#include <string>

#include "daemon/sessions/objects.h"

namespace agentjail::sessions {

// Git's three-way merge, with renames. "Ours" is the user's side, and "theirs" the session's.
struct Merge {
  struct Conflict {
    Entry base;
    Entry ours;
    Entry theirs;

    std::string Reason() const;
  };

  Entries merged;  // Every file that has no conflict.
  std::map<std::string, Conflict> conflicts;
};
Merge MergeTrees(Objects& objects, const Id& base, const Id& ours, const Id& theirs);

// Of one file, with git's modes. Nothing after a conflict.
std::optional<Entry> MergeEntries(Objects& objects, const Entry& base, const Entry& ours,
                                  const Entry& theirs);

// The file with conflict markers in it; nothing unless both sides are text.
Entry MarkConflict(Objects& objects, const Merge::Conflict& conflict, const std::string& session);

}  // namespace agentjail::sessions
