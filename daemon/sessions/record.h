#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/session_store.pb.h"

// A session's small files. A launch writes them, so it waits for no disk.
namespace agentjail::sessions {

// Nothing if there is no such session.
std::optional<v1::StoredSession> LoadRecord(const std::string& directory);
void SaveRecord(const std::string& directory, v1::StoredSession record);

// The file `runs` has a line for the beginning and the end of each launch.
// NoteRun returns a number that no earlier line had.
uint64_t NoteRun(const std::string& directory, bool begins);

struct RunTimes {
  int64_t total = 0;
  int64_t latest = 0;
};
RunTimes ReadRuns(const std::string& directory, bool is_active);

}  // namespace agentjail::sessions
