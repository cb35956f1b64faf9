#include "daemon/host/name_index.h"

#include <algorithm>

#include "daemon/host/tree_search.h"

namespace agentjail {
namespace {

// A launch makes two.
constexpr size_t kRememberedSearches = 8;

}  // namespace

NameMatches NameIndex::Find(const NameSearch& search) {
  std::shared_ptr<TreeSearch> tree;
  std::shared_ptr<TreeSearch> forgotten;  // Freed outside the lock: a large tree takes a while.
  {
    const std::lock_guard lock(mutex_);
    const auto found =
        std::ranges::find_if(recent_, [&](const auto& known) { return known->Answers(search); });
    if (found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
    } else {
      recent_.push_front(std::make_shared<TreeSearch>(search));
    }
    tree = recent_.front();
    if (recent_.size() > kRememberedSearches) {
      forgotten = std::move(recent_.back());
      recent_.pop_back();
    }
  }
  return tree->Matches();
}

}  // namespace agentjail
