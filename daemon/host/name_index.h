#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "policy/host.h"

namespace agentjail {

class TreeSearch;

// Remembers the latest searches, so that only the first launch in a tree walks it. Safe to call
// from any thread.
class NameIndex {
 public:
  NameMatches Find(const NameSearch& search);

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<TreeSearch>> recent_;  // Newest first.
};

}  // namespace agentjail
