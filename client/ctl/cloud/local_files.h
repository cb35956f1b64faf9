#pragma once

#include <optional>
#include <string>

#include "client/ctl/cloud/remote_session.h"
#include "proto/session.pb.h"

namespace agentjail::cloud {

// The output of git in one of the user's own projects; nothing if it fails.
std::optional<std::string> AskGit(const std::string& project, Words words);

// What this machine holds of a remote session: the project as it was uploaded, the applies that can
// be undone and, on the machine that made it, the project's path. One process has it at a time.
class LocalFiles {
 public:
  explicit LocalFiles(const Record& record);
  LocalFiles(const LocalFiles&) = delete;
  ~LocalFiles();

  // Whether this machine began the session, and is no longer at it.
  static bool IsAbandoned(const Record& record);

  // Whether a project is changed in part, and only these files can finish or undo that.
  static bool HasInterruptedApply(const Record& record);

  // Whether `project` is the session's own, or a clone of it.
  static bool Matches(const Record& record, const std::string& project);

  std::string Base() const;
  void NoteOrigin(const std::string& project) const;
  void Remove() const;

  // The session's pod must be running.
  void Fetch(const Cluster& cluster, bool with_ignored) const;

  // Where changes go: `current` if it is a clone, or else the project that it was made from.
  // Nothing if neither is here.
  std::optional<std::string> FindProject(const std::string& current) const;

  // Fills an empty directory with the project as it was uploaded.
  void Seed(const std::string& directory) const;

  // An empty directory that lasts as long as this object.
  std::string MakeStandIn();

  v1::FetchedSession Describe(const std::string& project) const;

 private:
  std::string Work() const;

  const Record& record_;
  const std::string directory_;
  UniqueFd lock_;
  std::string stand_in_;
};

}  // namespace agentjail::cloud
