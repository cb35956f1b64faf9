#pragma once

#include <string>
#include <vector>

#include "daemon/sessions/objects.h"
#include "proto/session.pb.h"
#include "proto/session_store.pb.h"

namespace agentjail::sessions {

// A session's applies. Each is written down before its first step, with the content of both sides
// in the store, and each step can be taken twice. So whenever the process dies, the apply can be
// finished or undone. A step whose file or ref is in neither state is never taken.
class Journal {
 public:
  explicit Journal(const std::string& session_directory);

  // Oldest first.
  const std::vector<v1::StoredApply>& applies() const { return applies_; }
  bool interrupted() const;

  void Apply(v1::StoredApply steps, Objects& objects, v1::SessionChanges& report);

  // Completes what was interrupted.
  void Finish(Objects& objects, v1::SessionChanges& report);

  // Takes back the latest apply. With a conflict it changes nothing, unless `skip_conflicts`.
  void Undo(Objects& objects, bool skip_conflicts, bool dry_run, v1::SessionChanges& report);

 private:
  std::string FileOf(size_t number) const;
  void SaveLatest(v1::StoredApply::State state);

  const std::string directory_;
  std::vector<v1::StoredApply> applies_;
};

}  // namespace agentjail::sessions
