#include "daemon/sessions/record.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/sessions/stored.h"

namespace agentjail::sessions {

std::optional<v1::StoredSession> LoadRecord(const std::string& directory) {
  v1::StoredSession record;
  if (LoadStored(JoinPath(directory, "record"), record)) return record;
  return std::nullopt;
}

void SaveRecord(const std::string& directory, v1::StoredSession record) {
  record.set_version(kStoredVersion);
  const std::string path = JoinPath(directory, "record");
  const std::string draft = path + ".new";
  WriteAll(Open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(), record.SerializeAsString(), path);
  Check(rename(draft.c_str(), path.c_str()), "replace", path);
}

uint64_t NoteRun(const std::string& directory, bool begins) {
  const std::string path = JoinPath(directory, "runs");
  const UniqueFd file = Open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  const std::string line = (begins ? "B " : "E ") + std::to_string(MicrosecondsNow()) + "\n";
  WriteAll(file.get(), line, path);
  return Check(lseek(file.get(), 0, SEEK_CUR), "examine", path) / line.size();
}

// A launch whose end nobody saw, as after a power cut, counts for nothing.
RunTimes ReadRuns(const std::string& directory, bool is_active) {
  RunTimes times;
  int64_t begun = 0;
  const std::string text = ReadFile(JoinPath(directory, "runs"), 256 << 20).value_or("");
  for (const std::string_view line : Split(text, '\n')) {
    if (line.size() < 3) continue;
    std::from_chars(line.data() + 2, line.data() + line.size(), times.latest);
    if (line[0] == 'E' && begun != 0) times.total += std::max<int64_t>(times.latest - begun, 0);
    begun = line[0] == 'B' ? times.latest : 0;
  }
  if (is_active && begun != 0) {
    times.latest = MicrosecondsNow();
    times.total += std::max<int64_t>(times.latest - begun, 0);
  }
  return times;
}

}  // namespace agentjail::sessions
