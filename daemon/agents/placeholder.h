#pragma once

#include <memory>
#include <optional>
#include <string>

#include "daemon/agents/state_record.h"

namespace agentjail::agents {

// An empty directory or settings file, made in the project only because a mount needs something to
// lie on. The sandboxes of a project share it.
class Placeholder {
 public:
  // Takes a share in one that exists.
  explicit Placeholder(PlaceholderPath made);

  // A share in the one that another sandbox made at `path`, if any.
  static std::optional<Placeholder> Find(const std::string& path);

  // These return nothing if `path` exists or cannot be made.
  static std::optional<Placeholder> MakeDirectory(const std::string& path);

  // Also hides the file from git, as the agent does when it makes one. `git_directory` is empty
  // if `work_tree` is no repository.
  static std::optional<Placeholder> MakeSettings(const std::string& path,
                                                 const std::string& work_tree,
                                                 const std::string& git_directory);

  const PlaceholderPath& made() const { return *made_; }

  // The last sandbox to leave removes it, if it is still empty.
  void Leave();

 private:
  std::shared_ptr<const PlaceholderPath> made_;
};

}  // namespace agentjail::agents
