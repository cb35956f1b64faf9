#pragma once

#include <map>

#include "policy/rules/rule.h"

namespace agentjail::rules {

// One thing that a tool call does.
struct Event {
  std::string_view action;
  std::string_view subject;  // The command, path, branch or statement.
  const Arguments* command = nullptr;
  const Location* location = nullptr;
  bool in_container = false;
  bool built_in_only = false;
  bool users_only = false;
};

// Whether a kernel stands behind the hook. A spec without an ID only previews a launch.
inline bool IsConfined(const Spec& spec) { return !spec.id.empty() && spec.tier != Tier::kNone; }

// Removing or moving a link leaves its target alone.
inline bool FollowsLink(std::string_view action) {
  return !action.starts_with("remove") && action != "move";
}

// Matches events against the rules, and keeps what each rule says.
class Findings {
 public:
  Findings(const Spec& spec, const Host& host);

  const Spec& spec() const { return spec_; }
  const Host& host() const { return host_; }
  const RuleSet& rules() const { return *rules_; }

  void Report(const Event& event);

  // Reports `action` on the absolute `path`.
  Location ReportPath(Event event, std::string_view path);

  // Objects if the spec refuses the access, in the kernel's own words.
  void ApplySpec(std::string_view path, const Location& location, Access wanted);

  bool Fired(std::string_view rule) const { return decisions_.contains(rule); }

  bool changes_files() const { return changes_files_; }

  // The strictest; among equals, the first by ID. With none, allows under the ID `otherwise`.
  Decision Strictest(std::string_view otherwise) const;

 private:
  bool IsNews(const std::string& rule, Verdict verdict) const;

  const Spec& spec_;
  const Host& host_;
  std::shared_ptr<const RuleSet> rules_;
  std::map<std::string, Decision, std::less<>> decisions_;
  bool changes_files_ = false;
};

// Judges `call` into `findings`.
Decision Examine(const v1::ToolCall& call, Findings& findings);

}  // namespace agentjail::rules
