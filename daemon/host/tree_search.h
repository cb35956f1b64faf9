#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>

#include "daemon/host/file_events.h"
#include "daemon/host/git_facts.h"
#include "policy/host.h"

namespace agentjail {

// One search, kept current by file events. Events are read when it is next asked, so an idle daemon
// does no work.
class TreeSearch {
 public:
  explicit TreeSearch(NameSearch search) : search_(std::move(search)) {}

  bool Answers(const NameSearch& search) const;
  NameMatches Matches();

 private:
  struct Tracking {
    std::string index_version;
    std::vector<std::string> asked;
    std::vector<bool> tracked;
  };

  void Restart();
  bool CatchUp();
  void Walk(const std::string& top);
  void Consider(const std::string& directory, std::string_view name);
  bool Enters(const std::string& directory) const;
  std::vector<std::string> Untracked();

  const NameSearch search_;
  std::mutex mutex_;
  std::optional<FileEvents> events_;
  std::unordered_map<int, std::string> watched_;
  ino_t root_inode_ = 0;
  bool current_ = false;  // Every directory that was walked is watched.
  bool complete_ = true;
  size_t entries_seen_ = 0;
  size_t directories_seen_ = 0;
  std::set<std::string> found_;
  std::optional<GitFacts> git_;
  std::map<std::string, Tracking> tracking_;  // By work tree.
};

}  // namespace agentjail
