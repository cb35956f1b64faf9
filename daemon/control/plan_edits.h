#pragma once

#include <string>
#include <vector>

#include "policy/config/edit.h"
#include "policy/config/policy.h"
#include "policy/rules/rule_set.h"
#include "proto/control.pb.h"

namespace agentjail {

// The file that a request edits, as it is now.
struct EditTarget {
  std::string path;
  std::string name;  // For messages.
  std::string bytes;
  bool exists = false;
  std::string project;  // Empty for the user's file.
  std::string home;
  std::string root;  // Where relative paths in the file start, for a launch from here.
};

// The edits that carry out a request, with each value in its usual spelling. Throws UserError.
std::vector<Edit> PlanEdits(const v1::PolicyEdit& request, const EditTarget& target,
                            const Policy& policy);

// The rules that an ID, a glob or a library name such as `no_shell_eval` stands for.
std::vector<RuleInfo> RulesNamed(const Policy& policy, const std::string& name);

}  // namespace agentjail
