#include "policy/rules/judge.h"

#include <algorithm>

#include "base/path.h"
#include "base/percent.h"
#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/rules/command_judge.h"
#include "policy/rules/mcp.h"
#include "policy/rules/permish.h"
#include "proto/tool.pb.h"

namespace agentjail {
namespace rules {
namespace {

bool Lists(const Entries& globs, std::string_view name, char separator = '\0') {
  return std::ranges::any_of(
      globs, [&](const Entry& glob) { return GlobMatch(glob.value, name, separator); });
}

bool ListsInAnyCase(const Entries& globs, std::string_view name) {
  const std::string lower = ToLower(name);
  return std::ranges::any_of(
      globs, [&](const Entry& glob) { return GlobMatch(ToLower(glob.value), lower); });
}

bool WithinCeilings(const std::vector<Entries>& ceilings, std::string_view name, char separator) {
  return std::ranges::all_of(ceilings, [&](auto& globs) { return Lists(globs, name, separator); });
}

std::string WorkingDirectory(const v1::ToolCall& call, const Spec& spec) {
  return NormalizePath(JoinPath(spec.directory.empty() ? spec.project : spec.directory,
                                ExpandHome(call.directory(), spec.home)));
}

Decision ExamineCommand(const v1::ToolCall& call, Findings& findings) {
  bool declared = false;
  try {
    const shell::Script script = shell::Parse(call.command());
    CommandJudge(findings, WorkingDirectory(call, findings.spec()))
        .Run(script, call.command().size());
    declared = script.error.empty() && IsSafePermishLine(script.commands, findings.spec());
  } catch (const shell::LimitExceeded& limit) {
    findings.Report({"over-limit", limit.what()});
  }
  Decision decision = findings.Strictest("command_policy/default-allow");
  if (!declared || decision.verdict != Verdict::kAllow) return decision;
  return {.rule = "command_policy/permish-declared",
          .reason = "Every command runs under permish with flags that the policy lists as safe.",
          .approve = true};
}

Decision ExamineFiles(const v1::ToolCall& call, Findings& findings) {
  constexpr size_t kLongestPath = 4096;
  constexpr int kMostPaths = 10000;
  const Spec& spec = findings.spec();
  const v1::ToolCall::Kind kind = call.kind();
  const std::string directory = WorkingDirectory(call, spec);
  std::vector<std::string> paths(call.paths().begin(), call.paths().end());
  if (paths.empty() && kind == v1::ToolCall::SEARCH) paths.emplace_back(".");
  std::string_view allowed_by = "file_policy/project_allow";
  for (const std::string& path : paths) {
    if (path.size() > kLongestPath || call.paths_size() > kMostPaths) {
      findings.Report({"over-limit", "it names over 10,000 files, or a path over 4,096 bytes"});
      break;
    }
    const std::string_view action = kind == v1::ToolCall::WRITE    ? "tool-write"
                                    : kind == v1::ToolCall::READ   ? "tool-read"
                                    : kind == v1::ToolCall::SEARCH ? "tool-search"
                                                                   : "tool-list";
    const std::string absolute = JoinPath(directory, ExpandHome(path, spec.home));
    const Location location = findings.ReportPath({action}, absolute);
    findings.ApplySpec(absolute, location,
                       kind == v1::ToolCall::WRITE ? Access::kWrite : Access::kRead);
    allowed_by = RuleId(spec.files.Governing(location.path));
  }
  return findings.Strictest(allowed_by);
}

// A fetcher is more lenient than the relay, so this is too: no scheme, backslashes, a login.
std::string LenientHostOf(std::string_view url) {
  if (const std::optional<HostPort> strict = HostOfUrl(url);
      strict && url.find('\\') == std::string_view::npos) {
    return strict->host;
  }
  url = Trim(url);
  if (const size_t colon = url.find(':');
      colon != std::string_view::npos && url.find_first_of("/\\") == colon + 1) {
    url.remove_prefix(std::min(url.find_first_not_of("/\\", colon + 1), url.size()));
  }
  url = url.substr(0, url.find_first_of("/\\?#"));
  url.remove_prefix(url.rfind('@') + 1);
  url = url.substr(0, url.find(':'));
  const std::string host = PercentDecode(url);
  return host.substr(0, host.find_last_not_of('.') + 1);
}

Decision ExamineFetch(const v1::ToolCall& call, Findings& findings) {
  for (const std::string& url : call.urls()) {
    const std::string host = LenientHostOf(url);
    findings.Report({"fetch", url});
    if (ListsInAnyCase(findings.spec().policy->blocked_web, host)) {
      findings.Report({"blocked-fetch", host});
    }
  }
  return findings.Strictest(call.urls().empty() ? "web_policy/search" : "web_policy/fetch");
}

Decision ExamineSkill(const v1::ToolCall& call, Findings& findings) {
  const SkillPolicy& skills = findings.spec().policy->skills;
  const std::string& skill = call.skill();
  const bool within_ceilings = WithinCeilings(skills.managed_allowed, skill, ':');
  findings.Report({"skill", skill});
  if (Lists(skills.blocked, skill, ':')) {
    findings.Report({"skill-blocked", skill});
  } else if (within_ceilings && Lists(skills.ask, skill, ':')) {
    findings.Report({"skill-ask", skill});
  } else if (!within_ceilings || (!skills.allowed.empty() && !Lists(skills.allowed, skill, ':'))) {
    findings.Report({"skill-not-allowed", skill});
  }
  return findings.Strictest("skill_policy/allowed");
}

}  // namespace

Decision Examine(const v1::ToolCall& call, Findings& findings) {
  switch (call.kind()) {
    case v1::ToolCall::SHELL:
      return ExamineCommand(call, findings);
    case v1::ToolCall::READ:
    case v1::ToolCall::WRITE:
    case v1::ToolCall::SEARCH:
    case v1::ToolCall::LIST:
      return ExamineFiles(call, findings);
    case v1::ToolCall::FETCH:
      return ExamineFetch(call, findings);
    case v1::ToolCall::MCP:
      return ExamineMcp(call, findings);
    case v1::ToolCall::SKILL:
      return ExamineSkill(call, findings);
    default:
      return {.rule = "internal_tools/allow"};  // The kernel stands behind it.
  }
}

}  // namespace rules

Decision Judge(const v1::ToolCall& call, const Spec& spec, const Host& host) {
  rules::Findings findings(spec, host);
  Decision decision = rules::Examine(call, findings);
  decision.changes_files = findings.changes_files();
  return decision;
}

}  // namespace agentjail
