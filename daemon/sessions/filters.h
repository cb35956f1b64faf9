#pragma once

#include <string>

#include "daemon/sessions/lfs.h"

namespace agentjail::sessions {

// Converts between a file and what git stores for it: line endings, `ident` and Git LFS. No program
// is run, so any other filter is beyond it. Paths are relative to the repository.
class Filters {
 public:
  Filters(Objects& objects, git_repository* users, LfsStores& lfs)
      : objects_(objects), users_(users), lfs_(lfs) {}

  // Whether git would see no difference.
  bool Matches(const std::string& path, const Entry& file, const Entry& stored) const;
  Entry CheckOut(const std::string& path, const Entry& stored);
  bool NeedsProgram(const std::string& path) const;

 private:
  std::string Convert(const std::string& path, std::string text, git_filter_mode_t mode) const;

  Objects& objects_;
  git_repository* const users_;
  LfsStores& lfs_;
};

}  // namespace agentjail::sessions
