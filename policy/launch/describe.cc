#include "policy/launch/describe.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/network/judge_host.h"
#include "policy/seatbelt/profile.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

class Page {
 public:
  void Line(std::string_view label, std::string_view text, size_t width = 13) {
    std::string line(label);
    line.resize(std::max(width, line.size() + 1), ' ');
    text_ += Printable(line.append(text)) + "\n";
  }
  std::string Take() { return std::move(text_); }

 private:
  std::string text_;
};

std::string DescribeTier(const Spec& spec) {
  if (spec.tier == Tier::kNone) return "none (nothing is confined)";
  if (spec.tier == Tier::kSeatbelt) return "seatbelt (sandbox-exec)";
  if (spec.tier == Tier::kMounts) return "mounts (namespaces and seccomp)";
  if (spec.tier == Tier::kLandlock) {
    return "landlock (Landlock ABI " + std::to_string(spec.landlock_abi) +
           ", seccomp and a supervisor)";
  }
  return "full (namespaces, Landlock ABI " + std::to_string(spec.landlock_abi) + " and seccomp)";
}

void DescribeFiles(const Spec& spec, Page& page) {
  page.Line("files:", "the deepest path decides; what is not listed is denied");
  for (const auto& [path, rule] : spec.files.all()) {
    const bool absent = rule.backing == Backing::kHost && rule.kind == NodeKind::kAbsent;
    if (rule.path_class == PathClass::kOutside) continue;
    if (absent && rule.path_class != PathClass::kPolicy) continue;
    std::string note(RuleId(rule));
    if (rule.source != "built-in") note += ", " + rule.source;
    if (rule.backing == Backing::kOtherPath && rule.content != path)
      note += ", from " + AbbreviateHome(rule.content, spec.home);
    if (rule.backing == Backing::kText) note += ", generated";
    if (rule.backing == Backing::kEmpty) note += ", private";
    if (rule.connect) note += ", sockets";
    if (absent) note += ", absent";
    page.Line(rule.access == Access::kNone   ? "  deny"
              : rule.access == Access::kRead ? "  read"
                                             : "  write",
              path + "  (" + note + ")", 9);
  }
}

void DescribeNetwork(const Spec& spec, Page& page) {
  const NetworkPolicy& network = spec.policy->network;
  if (!IsRelayed(spec)) return page.Line("network:", "the caller's own");
  if (!spec.permissions.empty() &&
      std::ranges::count(spec.listeners, Listener::Kind::kTcp, &Listener::kind) == 0) {
    return page.Line("network:", spec.private_network ? "none but a private loopback"
                                 : spec.supervised    ? "none but its own servers"
                                                      : "none but this machine's loopback");
  }
  using Outbound = NetworkPolicy::Outbound;
  page.Line("network:", network.outbound == Outbound::kOpen   ? "open"
                        : network.outbound == Outbound::kNone ? "none"
                                                              : "allowlist");
  const auto list = [&](std::string_view label, const Entries& entries) {
    for (const Entry& entry : entries)
      page.Line(label, entry.value + "  (" + entry.source + ")", 9);
  };
  if (network.outbound == Outbound::kAllowlist) {
    if (network.allowed_hosts) {
      list("  allow", *network.allowed_hosts);
    } else {
      page.Line("  allow", Join(BuiltInHosts(), " ") + "  (built-in)", 9);
    }
    list("  allow", network.extra_hosts);
    if (!spec.provider.hosts.empty()) {
      page.Line("  allow", Join(spec.provider.hosts, " ") + "  (provider)", 9);
    }
  }
  list("  block", network.blocked_hosts);
  page.Line("  local", network.local ? "open" : "closed", 9);
  if (network.tunnel) page.Line("tunnel:", "on");
  if (!spec.agent.empty()) {
    const Provider& provider = spec.provider;
    page.Line("gateway:", provider.intercepted           ? "intercepts " + provider.base_url
                          : provider.gateway_url.empty() ? "off"
                                                         : provider.gateway_url);
  }
}

}  // namespace

std::string DescribeSpec(const Spec& spec) {
  Page page;
  page.Line("command:", Redact(ShellJoin(spec.argv)));
  page.Line("tier:", DescribeTier(spec));
  if (!spec.agent.empty()) page.Line("agent:", spec.agent);
  page.Line("project:", spec.project);
  page.Line("policy:", spec.policy->files.empty() ? "built-in" : Join(spec.policy->files, ", "));
  if (spec.tier != Tier::kNone) {
    if (spec.tier != Tier::kSeatbelt) DescribeFiles(spec, page);
    DescribeNetwork(spec, page);
  }
  for (const std::string& notice : spec.notices) page.Line("notice:", notice);
  return spec.tier == Tier::kSeatbelt
             ? DescribeSeatbeltProfile(page.Take(), MakeSeatbeltProfile(spec))
             : page.Take();
}

}  // namespace agentjail
