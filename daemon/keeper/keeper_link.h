#pragma once

#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace agentjail {

// The serving process's end of its link to the keeper. Safe to call from any thread.
class KeeperLink {
 public:
  explicit KeeperLink(UniqueFd link) : link_(std::move(link)) {}

  // What earlier processes left with the keeper, one list a sandbox. Call it once, first.
  std::vector<std::vector<UniqueFd>> TakeKept();

  void Keep(const std::string& id, const std::vector<int>& descriptors);
  void Drop(const std::string& id);

  // The keeper's standard error becomes `log`.
  void ReportReady(int log);

  // The keeper removes the sockets, and starts no successor.
  void ReportStopping();

  // Becomes readable when the keeper is gone.
  int fd() const { return link_.get(); }

 private:
  UniqueFd link_;
};

}  // namespace agentjail
