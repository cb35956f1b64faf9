#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/network/judge_host.h"
#include "policy/spec.h"

namespace agentjail {

// The words of an `agentjailctl allow` line.
struct SuggestedGrant {
  std::string kind;  // read, write, host or port.
  std::string value;
  int64_t refusals = 0;
  bool exists = true;  // A path must be made before its grant has any effect.
};

struct WithheldGrant {
  std::string subject;
  std::string reason;
  int64_t refusals = 0;
};

// Turns refusals into the fewest and narrowest grants that lift them. What today's policy allows
// already is left out.
class GrantPlanner {
 public:
  explicit GrantPlanner(const Host& host) : host_(host) {}

  void AddPath(const Spec& spec, const std::string& path, Access wanted, int64_t refusals);
  void AddHost(const std::string& subject, const HostVerdict& today, int64_t refusals);

  std::vector<SuggestedGrant> Grants() const;
  std::vector<WithheldGrant> Withheld() const;

 private:
  struct Need {
    Access access = Access::kNone;
    int64_t refusals = 0;
    bool parent_may_be_granted = true;
  };
  using Needs = std::map<std::string, Need>;

  void Withhold(const std::string& subject, const std::string& reason, int64_t refusals);
  Needs WithSiblingsMerged() const;

  const Host& host_;
  Needs paths_;
  std::map<std::pair<std::string, std::string>, int64_t> hosts_;
  std::map<std::string, WithheldGrant> withheld_;
};

}  // namespace agentjail
