#pragma once

#include <sys/types.h>

#include <array>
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

// One search, which lists again only the directories that changed. It learns of those from file
// events where it can have a watch, and otherwise from each directory's change time. Both are read
// when it is next asked, so an idle daemon does no work.
class TreeSearch {
 public:
  explicit TreeSearch(NameSearch search) : search_(std::move(search)) {}

  bool Answers(const NameSearch& search) const;
  NameMatches Matches();

 private:
  // Differs after a file or a directory's entries change: change time, mode, inode, device.
  using Stamp = std::array<int64_t, 4>;

  enum class State { kCurrent, kMayHaveChanged, kChanged };

  struct Directory {
    std::string path;
    State state = State::kChanged;
    Stamp stamp = {};  // From just before it was listed.
    int watch = -1;
    bool listed = false;
    size_t entries = 0;
    std::vector<std::string> matches;
    std::map<std::string, Directory> children;  // By name.
  };

  struct Tracking {
    std::string index_version;
    std::vector<std::string> asked;
    std::vector<bool> tracked;
  };

  static Stamp StampOf(const std::string& path, bool follow = false);
  static Stamp SettledStampOf(const std::string& path, bool follow = false);

  void Restart();
  bool IgnoreRulesChanged() const;
  bool NoteEvents();
  bool CheckUnwatched();
  void Walk();
  void List(Directory& directory, size_t max_entries);
  bool Watch(Directory& directory);
  void Unwatch(Directory& directory);
  void Forget(Directory& directory);
  bool IsIgnored(const std::string& directory) const;
  std::vector<std::string> Untracked();

  const NameSearch search_;
  std::mutex mutex_;
  FileEvents events_{FileEvents::Use::kCache};
  Directory root_;
  ino_t root_inode_ = 0;
  std::unordered_map<int, Directory*> watched_;
  std::vector<Directory*> unwatched_;
  bool complete_ = true;
  std::set<std::string> found_;

  std::optional<GitFacts> git_;
  ino_t git_inode_ = 0;
  std::map<std::string, Stamp> ignore_files_;
  bool has_new_ignore_file_ = false;
  std::map<std::string, Tracking> tracking_;  // By work tree.
};

}  // namespace agentjail
