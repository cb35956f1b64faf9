#include "daemon/http/request_rules.h"

#include <algorithm>
#include <map>

#include "base/percent.h"
#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/resolver_files.h"

namespace agentjail {
namespace {

// Many frameworks obey these instead of the request line.
constexpr std::string_view kMethodOverrides[] = {"x-http-method-override", "x-http-method",
                                                 "x-method-override"};
constexpr std::string_view kPathOverrides[] = {"x-original-url", "x-rewrite-url"};

std::vector<std::string_view> Claims(std::string_view own, const Headers& headers,
                                     std::span<const std::string_view> overrides) {
  std::vector<std::string_view> claims = {own};
  for (const Header& header : headers) {
    for (const std::string_view name : overrides) {
      if (header.Is(name)) claims.emplace_back(header.value);
    }
  }
  return claims;
}

bool Names(const HttpRule& rule, std::string_view host, uint16_t port) {
  const auto pattern = TryParseHostPattern(rule.host);
  if (!pattern) return false;
  const bool same_machine = IsLoopbackHost(host) && IsLoopbackHost(pattern->host);
  return pattern->Matches(same_machine ? pattern->host : host, port);
}

std::string DescribeRule(const HttpRule& rule) {
  return (rule.methods.empty() ? "any method" : Join(rule.methods, ", ")) +
         (rule.paths.empty() ? "" : " under " + Join(rule.paths, ", ")) + " (" + rule.source + ")";
}

}  // namespace

bool IsPlainPath(std::string_view path) {
  if (!path.starts_with('/') || path.find('#') != path.npos) return false;
  const std::string decoded = PercentDecode(PercentDecode(path));  // Some servers decode twice.
  if (decoded.find_first_of(std::string_view("\\\0", 2)) != decoded.npos) return false;
  return std::ranges::none_of(Split(decoded, '/'), [](std::string_view segment) {
    segment = Trim(segment.substr(0, segment.find(';')));
    return segment == "." || segment == "..";
  });
}

bool IsBeneath(std::string_view prefix, std::string_view path) {
  if (prefix.find('*') != prefix.npos) return GlobMatch(prefix, path);
  if (!path.starts_with(prefix)) return false;
  return prefix.ends_with('/') || path.size() == prefix.size() || path[prefix.size()] == '/';
}

bool IsWithin(const std::vector<std::string>& methods, const std::vector<std::string>& paths,
              const Head& request) {
  const auto method_fits = [&](std::string_view method) {
    return methods.empty() || std::ranges::find(methods, method) != methods.end();
  };
  const auto path_fits = [&](std::string_view target) {
    const std::string_view path = PathOf(target);
    const auto holds = [&](const std::string& prefix) { return IsBeneath(prefix, path); };
    return paths.empty() || (IsPlainPath(path) && std::ranges::any_of(paths, holds));
  };
  return std::ranges::all_of(Claims(request.method, request.headers, kMethodOverrides),
                             method_fits) &&
         std::ranges::all_of(Claims(request.target, request.headers, kPathOverrides), path_fits);
}

bool HasRequestRules(const NetworkPolicy& policy, std::string_view host, uint16_t port) {
  return std::ranges::any_of(policy.rules,
                             [&](const HttpRule& rule) { return Names(rule, host, port); });
}

std::optional<Refusal> JudgeRequest(const NetworkPolicy& policy, std::string_view host,
                                    uint16_t port, const Head& request) {
  std::map<std::string, std::vector<const HttpRule*>> by_file;
  for (const HttpRule& rule : policy.rules) {
    if (!Names(rule, host, port)) continue;
    by_file[rule.source.substr(0, rule.source.rfind(':'))].push_back(&rule);
  }
  const auto allows = [&](const HttpRule* rule) {
    return IsWithin(rule->methods, rule->paths, request);
  };
  for (const auto& [file, rules] : by_file) {
    if (std::ranges::any_of(rules, allows)) continue;
    std::vector<std::string> limits;
    for (const HttpRule* rule : rules) limits.push_back(DescribeRule(*rule));
    return Refusal{403, kRequestRule,
                   request.method + " " + std::string(PathOf(request.target).substr(0, 300)) +
                       " is not allowed: network.rules limits " + std::string(host) + " to " +
                       Join(limits, " or ")};
  }
  return std::nullopt;
}

std::optional<Refusal> JudgeNamedHost(std::string_view host, const Head& request,
                                      std::string_view machine_name) {
  for (const Header& header : request.headers) {
    if (!header.Is("host") && !header.Is(":authority")) continue;
    const auto named = ParseHostPort(header.value);
    if (named && named->host == host) continue;
    if (named && IsLoopbackHost(host) && IsLoopbackInside(named->host, machine_name)) continue;
    return Refusal{403, kHostHeaderRule,
                   "the Host header says \"" + header.value.substr(0, 300) +
                       "\", but the connection goes to " + std::string(host)};
  }
  return std::nullopt;
}

}  // namespace agentjail
