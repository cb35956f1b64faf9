#include "client/launcher/linux/supervisor/path_table.h"

#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"

namespace agentjail::supervisor {
namespace {

template <typename Map, typename Predicate>
bool AnyBeneath(const Map& map, std::string_view path, const Predicate& wanted) {
  const std::string prefix = path == "/" ? "/" : std::string(path) + "/";
  for (auto item = map.upper_bound(prefix); item != map.end() && item->first.starts_with(prefix);
       ++item) {
    if (wanted(item->second)) return true;
  }
  return false;
}

}  // namespace

PathTable::PathTable(const v1::Confinement& confinement) {
  for (const v1::LandlockGrant& grant : confinement.grants()) {
    rules_[grant.path()] = {grant.read(), grant.write(), grant.connect()};
  }
  for (auto& [path, rule] : rules_) {
    if (!rule.write) guarded_.emplace(ToLower(path), path);
    rule.hides_beneath = HidesBeneath(path);
    // Shared memory is the host's, so the sandbox may change only what it made there.
    rule.guards_beneath = path == kSharedMemory ||
                          AnyBeneath(rules_, path, [](const Rule& one) { return !one.write; });
  }
}

const PathTable::Rules::value_type& PathTable::Governing(std::string_view path) const {
  static const Rules::value_type kNoRule;
  for (;; path = ParentOf(path)) {
    if (const auto found = rules_.find(path); found != rules_.end()) return *found;
    if (path.size() <= 1) return kNoRule;
  }
}

bool PathTable::MayWrite(std::string_view path) const {
  const auto& [root, rule] = Governing(path);
  if (!rule.write) return false;
  const std::string lower = ToLower(path);
  for (std::string_view part = lower; part.size() > root.size(); part = ParentOf(part)) {
    const auto found = guarded_.find(part);
    if (found != guarded_.end() && Contains(root, found->second)) return false;
  }
  return true;
}

bool PathTable::GuardsBeneath(std::string_view path, bool present) const {
  return AnyBeneath(guarded_, ToLower(path), [&](const std::string& guarded) {
    struct stat status {};
    return !present || lstat(guarded.c_str(), &status) == 0 ||
           (errno != ENOENT && errno != ENOTDIR);
  });
}

bool PathTable::HidesBeneath(std::string_view path) const {
  return AnyBeneath(rules_, path, [](const Rule& one) { return !one.read; });
}

bool PathTable::LeadsToGrant(std::string_view directory) const {
  return Governing(directory).first.empty() &&
         AnyBeneath(rules_, directory, [](const Rule& one) { return one.read; });
}

}  // namespace agentjail::supervisor
