#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/approvals/request.h"

namespace agentjail {

struct Ticket;

// What `approve --always` keeps. `key` and `files` decide; the rest is for people to read.
struct RememberedApproval {
  std::string id;
  std::string key;
  std::string kind;
  std::string project;
  std::string subject;  // Redacted.
  std::string directory;
  int64_t time = 0;                          // Microseconds since 1970.
  std::map<std::string, std::string> files;  // Digests, by path as DisplayWord shows it.
};

RememberedApproval Remember(const Ticket& ticket);

// A file that was changed, added or removed since, or "" if there is none.
std::string FirstChange(const RememberedApproval& remembered, const Dependencies& now);

// A versioned JSON file. Reading throws UserError if it is damaged or from a later version.
class ApprovalStore {
 public:
  explicit ApprovalStore(std::string path) : path_(std::move(path)) {}

  std::vector<RememberedApproval> Read() const;
  std::optional<RememberedApproval> Find(const std::string& key) const;
  void Write(const std::vector<RememberedApproval>& approvals) const;

 private:
  std::string path_;
};

}  // namespace agentjail
