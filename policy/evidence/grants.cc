#include "policy/evidence/grants.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/evidence/guarded_paths.h"
#include "policy/files/judge_path.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

// So many refused entries of one directory say that the directory is what the work needs.
constexpr size_t kSiblingsToMerge = 3;

// A grant takes effect only on what exists, so a new file needs its directory. Straight under HOME
// that would be too much, and the person makes the entry instead.
std::string PathToGrant(const Spec& spec, const Host& host, std::string path) {
  while (host.Stat(path).kind == NodeKind::kAbsent && !Contains(ParentOf(path), spec.home)) {
    path = std::string(ParentOf(path));
  }
  return path;
}

// The narrowest absent directory on the way to `path` whose parent exists.
std::string FirstAbsent(const Host& host, std::string path) {
  while (host.Stat(std::string(ParentOf(path))).kind == NodeKind::kAbsent) {
    path = std::string(ParentOf(path));
  }
  return path;
}

}  // namespace

void GrantPlanner::Withhold(const std::string& subject, const std::string& reason,
                            int64_t refusals) {
  withheld_.try_emplace(subject, WithheldGrant{subject, reason}).first->second.refusals += refusals;
}

void GrantPlanner::AddPath(const Spec& spec, const std::string& path, Access wanted,
                           int64_t refusals) {
  const PathVerdict today = JudgePath(spec, host_, path, wanted);
  if (today.allowed) return;
  const auto objection_to = [&](const std::string& candidate) {
    return ObjectionToGrant(spec, host_, candidate, wanted);
  };
  std::string objection = objection_to(today.path);
  if (objection.empty() && today.remedy.empty()) objection = today.reason;
  if (!objection.empty()) return Withhold(today.path, objection, refusals);

  std::string granted = today.path;
  if (host_.Stat(granted).kind == NodeKind::kAbsent) {
    if (wanted == Access::kRead) return;  // No grant would have helped.
    granted = PathToGrant(spec, host_, granted);
    if (!objection_to(granted).empty()) granted = FirstAbsent(host_, today.path);
    objection = objection_to(granted);
    if (!objection.empty()) return Withhold(today.path, objection, refusals);
  }
  Need& need = paths_[granted];
  need.access = std::max(need.access, wanted);
  need.refusals += refusals;
  const std::string parent(ParentOf(granted));
  need.parent_may_be_granted &= ParentOf(parent) != "/" && objection_to(parent).empty();
}

void GrantPlanner::AddHost(const std::string& subject, const HostVerdict& today, int64_t refusals) {
  if (today.allowed && !today.monitored) return;
  if (today.rule == kLinkLocalRule) {
    return Withhold(subject, "it is a link-local or metadata address, which gives out credentials",
                    refusals);
  }
  // The remedy is `agentjailctl allow KIND VALUE`, with quotes only around an IPv6 address.
  const std::vector<std::string_view> words = Split(today.remedy, ' ');
  if (words.size() != 4 || words[3] == "PORT") return Withhold(subject, today.reason, refusals);
  std::string value(words[3]);
  std::erase(value, '\'');
  hosts_[{std::string(words[2]), value}] += refusals;
}

GrantPlanner::Needs GrantPlanner::WithSiblingsMerged() const {
  std::map<std::pair<std::string, Access>, size_t> siblings;
  for (const auto& [path, need] : paths_) {
    if (need.parent_may_be_granted) ++siblings[{std::string(ParentOf(path)), need.access}];
  }
  Needs needs = paths_;
  for (const auto& [place, count] : siblings) {
    if (count < kSiblingsToMerge) continue;
    Access& access = needs[place.first].access;
    access = std::max(access, place.second);
  }
  return needs;
}

std::vector<SuggestedGrant> GrantPlanner::Grants() const {
  std::vector<SuggestedGrant> grants;
  std::map<std::string, size_t, std::less<>> granted;
  // A directory sorts before what it holds.
  for (const auto& [path, need] : WithSiblingsMerged()) {
    const char* kind = need.access == Access::kWrite ? "write" : "read";
    SuggestedGrant* covering = nullptr;
    for (std::string_view above = path; covering == nullptr && above != "/";) {
      above = ParentOf(above);
      const auto found = granted.find(above);
      if (found == granted.end()) continue;
      SuggestedGrant& outer = grants[found->second];
      if (outer.kind == kind || outer.kind == "write") covering = &outer;
    }
    if (covering != nullptr) {
      covering->refusals += need.refusals;
      continue;
    }
    granted[path] = grants.size();
    grants.push_back({kind, path, need.refusals, host_.Stat(path).kind != NodeKind::kAbsent});
  }

  // A host without a port covers each of its ports.
  std::map<std::pair<std::string, std::string>, int64_t> hosts;
  for (const auto& [grant, refusals] : hosts_) {
    const auto target = grant.first == "host" ? ParseHostPort(grant.second) : std::nullopt;
    const bool covered = target && hosts_.contains({"host", target->host});
    hosts[{grant.first, covered ? target->host : grant.second}] += refusals;
  }
  for (const auto& [grant, refusals] : hosts)
    grants.push_back({grant.first, grant.second, refusals});
  return grants;
}

std::vector<WithheldGrant> GrantPlanner::Withheld() const {
  std::vector<WithheldGrant> list;
  list.reserve(withheld_.size());
  for (const auto& [subject, withheld] : withheld_) list.push_back(withheld);
  return list;
}

}  // namespace agentjail
