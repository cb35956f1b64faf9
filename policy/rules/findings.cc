#include "policy/rules/findings.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/judge_path.h"

namespace agentjail::rules {
namespace {

bool Applies(const Match& match, const Event& event) {
  const Location nowhere;
  const Location& location = event.location != nullptr ? *event.location : nowhere;
  if ((match.in != 0 && (match.in & location.in) == 0) || (match.not_in & location.in) != 0 ||
      (match.holding != 0 && (match.holding & location.holding) == 0)) {
    return false;
  }
  const auto fits = [&](const CommandPattern& pattern) {
    if (event.command == nullptr) return false;
    if (event.action == "run") return pattern.Matches(*event.command);
    const auto [known, added] = event.command->matched.try_emplace(&pattern);
    if (added) known->second = pattern.Matches(*event.command);
    return known->second;
  };
  if (!match.commands.empty() && std::ranges::none_of(match.commands, fits)) return false;
  const re2::StringPiece subject(event.subject.data(), event.subject.size());
  return (!match.subject || RE2::PartialMatch(subject, *match.subject)) &&
         (!match.unless_subject || !RE2::PartialMatch(subject, *match.unless_subject));
}

bool ChangesFile(std::string_view action) {
  return action.ends_with("write") || action == "alter" || !FollowsLink(action);
}

std::string FillIn(std::string reason, std::string_view subject) {
  constexpr std::string_view kBlank = "{subject}";
  constexpr size_t kLongest = 160;
  const size_t at = reason.find(kBlank);
  if (at == std::string::npos) return reason;
  std::string shown;
  for (const char c : subject.substr(0, kLongest)) {
    shown += shell::IsKnown({&c, 1}) ? std::string(1, c) : "${...}";
  }
  if (subject.size() > kLongest) shown += "...";
  return reason.replace(at, kBlank.size(), Printable(shown));
}

// Inside a sandbox the kernel refuses anyway, so a question would be idle. Outside, a person
// may still allow what is no secret.
Verdict VerdictForRefusal(const Spec& spec, PathClass path_class, Access wanted) {
  switch (path_class) {
    case PathClass::kSensitiveName:
      return Verdict::kAsk;
    case PathClass::kSecret:
    case PathClass::kSelf:
    case PathClass::kPolicy:
      return Verdict::kDeny;
    case PathClass::kSystem:
      return wanted == Access::kWrite ? Verdict::kDeny : Verdict::kAsk;
    default:
      return IsConfined(spec) ? Verdict::kDeny : Verdict::kAsk;
  }
}

}  // namespace

Findings::Findings(const Spec& spec, const Host& host)
    : spec_(spec), host_(host), rules_(spec.policy->rules ? spec.policy->rules : LoadRuleSet({})) {}

bool Findings::IsNews(const std::string& rule, Verdict verdict) const {
  const auto earlier = decisions_.find(rule);
  return earlier == decisions_.end() || earlier->second.verdict < verdict;
}

void Findings::Report(const Event& event) {
  const auto consider = [&](std::span<const RuleSet::Candidate> candidates) {
    for (const auto& [rule, match] : candidates) {
      if (rule->info.pack == kBuiltInPack ? event.users_only : event.built_in_only) continue;
      if ((event.in_container && !rule->in_containers) || !Applies(*match, event)) continue;
      const Verdict verdict = match->verdict.value_or(rule->info.verdict);
      if (!IsNews(rule->info.id, verdict) || IsDisabled(rule->info, *spec_.policy)) continue;
      const std::string& reason = match->reason.empty() ? rule->reason : match->reason;
      decisions_[rule->info.id] = {verdict, rule->info.id, FillIn(reason, event.subject)};
    }
  };
  if (event.command != nullptr) consider(rules_->Candidates(event.action, event.command->name));
  consider(rules_->Candidates(event.action));
}

Location Findings::ReportPath(Event event, std::string_view path) {
  Location location =
      Locate(rules_->definitions().places, spec_, host_, path, FollowsLink(event.action));
  const std::string shown = AbbreviateHome(location.path, spec_.home);
  event.subject = shown;
  event.location = &location;
  changes_files_ = changes_files_ || ChangesFile(event.action);
  Report(event);
  return location;
}

void Findings::ApplySpec(std::string_view path, const Location& location, Access wanted) {
  const PathVerdict answer = JudgePath(spec_, host_, path, wanted);
  if (answer.allowed) return;
  const PathClass path_class = answer.rule.path_class;
  // The kernel's masks are coarser than the rules: ~/.ssh goes whole, public keys included.
  const bool harmless =
      (path_class == PathClass::kSecret && wanted == Access::kRead &&
       (location.in & kPublic) != 0) ||
      (path_class == PathClass::kSensitiveName && (location.in & kSecretName) == 0);
  if (harmless && !IsConfined(spec_)) return;

  const RuleInfo rule{.id = std::string(RuleId(answer.rule)),
                      .verdict = VerdictForRefusal(spec_, path_class, wanted),
                      .locked = path_class == PathClass::kSelf || path_class == PathClass::kPolicy};
  if (IsDisabled(rule, *spec_.policy)) return;
  if (Fired(rule.id) && decisions_[rule.id].verdict > rule.verdict) return;
  const std::string advice =
      answer.remedy.empty() ? ". Leave it alone, or ask the user to do this step."
                            : ". Work inside the project, or ask the user to run: " + answer.remedy;
  decisions_[rule.id] = {rule.verdict, rule.id, Printable(answer.reason + advice)};
}

Decision Findings::Strictest(std::string_view otherwise) const {
  const auto strictest = std::ranges::max_element(
      decisions_, {}, [](const auto& entry) { return entry.second.verdict; });
  return strictest == decisions_.end() ? Decision{.rule = std::string(otherwise)}
                                       : strictest->second;
}

}  // namespace agentjail::rules
