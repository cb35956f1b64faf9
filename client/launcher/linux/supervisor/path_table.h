#pragma once

#include <map>
#include <string>
#include <string_view>

#include "proto/spec.pb.h"

namespace agentjail::supervisor {

inline constexpr char kSharedMemory[] = "/dev/shm";

// A spec's file rules, of which the deepest decides. Landlock can only add rights on the way down,
// so it gets each grant that has no stricter rule beneath it, and the supervisor serves the rest.
class PathTable {
 public:
  struct Rule {
    bool read = false;
    bool write = false;
    bool connect = false;
    bool hides_beneath = false;   // Something beneath it may not be read,
    bool guards_beneath = false;  // or written.

    bool LandlockReads() const { return read && !hides_beneath; }
    bool LandlockWrites() const { return write && !guards_beneath; }
  };
  using Rules = std::map<std::string, Rule, std::less<>>;

  explicit PathTable(const v1::Confinement& confinement);

  const Rules& all() const { return rules_; }

  // Every path here is canonical.
  const Rules::value_type& Governing(std::string_view path) const;

  // Also refuses a protected name in another case, which some file systems take for the same.
  bool MayWrite(std::string_view path) const;

  // Whether a rule that forbids writing lies strictly beneath `path`; with `present`, one whose
  // file exists.
  bool GuardsBeneath(std::string_view path, bool present) const;
  bool HidesBeneath(std::string_view path) const;

  // Whether no rule covers `directory`, but it lies on the way to something readable.
  bool LeadsToGrant(std::string_view directory) const;

 private:
  Rules rules_;
  std::multimap<std::string, std::string, std::less<>> guarded_;  // By the path in lower case.
};

}  // namespace agentjail::supervisor
