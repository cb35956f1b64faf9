#include "daemon/control/history.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "daemon/audit/audit_log.h"
#include "daemon/network/registry.h"
#include "daemon/sandbox/sandboxes.h"
#include "daemon/sessions/sessions.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

constexpr size_t kMaxActions = 100'000;
constexpr size_t kMaxActionBytes = 64 << 20;

class RowDetails {
 public:
  explicit RowDetails(const v1::AuditRow& row)
      : json_(nlohmann::json::parse(row.details(), nullptr, /*allow_exceptions=*/false)) {}

  std::string operator[](const char* name) const {
    return json_.contains(name) && json_[name].is_string() ? json_[name].get<std::string>() : "";
  }

 private:
  nlohmann::json json_;
};

std::vector<std::string> TargetsOf(const v1::AuditRow& row, const RowDetails& details) {
  if (row.subject() == details["tool"]) return {};
  const std::string listed = details["targets"];
  if (listed.empty()) return {row.subject()};
  const std::vector<std::string_view> lines = Split(listed, '\n');
  return {lines.begin(), lines.end()};
}

// The reverse of RowFor in daemon/agents/evaluate.cc.
std::optional<v1::ToolCall> CallOf(const v1::AuditRow& row, const RowDetails& details) {
  v1::ToolCall::Kind kind = v1::ToolCall::OTHER;
  std::string action = details["action"];
  std::ranges::transform(action, action.begin(), [](unsigned char c) { return std::toupper(c); });
  if (!v1::ToolCall::Kind_Parse(action, &kind)) return std::nullopt;
  v1::ToolCall call;
  call.set_kind(kind);
  call.set_agent(details["agent"]);
  call.set_tool(details["tool"]);
  call.set_directory(details["directory"]);
  call.set_mcp_server(details["mcp_server"]);
  call.set_mcp_tool(details["mcp_tool"]);
  call.set_mcp_arguments(details["arguments"]);
  for (const std::string& target : TargetsOf(row, details)) {
    const std::string text = ToValidUtf8(target);
    if (kind == v1::ToolCall::SHELL) {
      call.set_command(text);
    } else if (kind == v1::ToolCall::SKILL) {
      call.set_skill(text);
    } else if (kind == v1::ToolCall::FETCH) {
      call.add_urls(text);
    } else {
      call.add_paths(text);
    }
  }
  return call;
}

std::optional<PastAction> ActionOf(const v1::AuditRow& row) {
  const RowDetails details(row);
  const std::string asked = details["policy_verdict"];
  PastAction action{.kind = row.kind(),
                    .subject = row.subject(),
                    .verdict = asked.empty() ? row.verdict() : asked,
                    .rule = row.rule(),
                    .confined = !row.session().empty(),
                    .directory = details["directory"],
                    .agent = details["agent"]};
  const bool explained = !details["explained"].empty();
  if (row.kind() == "net") {
    action.source = details["source"];
    action.address = details["address"];
    if (row.rule() == "network/approved") action.verdict = "ask";
    if (action.source.empty() || row.rule() == kServerNameRule) return std::nullopt;
  } else if (row.kind() == "file") {
    if (!explained) return std::nullopt;  // The watcher's, not a refusal.
    if (details["remedy"].starts_with("agentjailctl allow read ")) action.wanted = Access::kRead;
    if (details["remedy"].starts_with("agentjailctl allow write ")) action.wanted = Access::kWrite;
  } else {
    std::optional<v1::ToolCall> call = CallOf(row, details);
    if (explained || !call) return std::nullopt;  // The relay has a row for what was explained.
    action.call = std::move(*call);
  }
  return action;
}

// Where each sandbox was launched, and as which agent.
class LaunchPlaces {
 public:
  explicit LaunchPlaces(AuditLog& audit) : audit_(audit) {}

  void Locate(const std::string& sandbox, PastAction& action) {
    if (sandbox.empty()) return;
    const auto [place, fresh] = places_.try_emplace(sandbox);
    if (fresh) {
      v1::AuditQuery query;
      query.set_session(sandbox);
      query.add_kinds("launch");
      const v1::AuditPage page = audit_.Read(query);
      if (!page.rows().empty()) {
        const RowDetails details(page.rows(0));
        place->second = {details["directory"], details["agent"]};
      }
    }
    if (!place->second.first.empty()) std::tie(action.directory, action.agent) = place->second;
  }

 private:
  AuditLog& audit_;
  std::map<std::string, std::pair<std::string, std::string>> places_;
};

std::string KeyOf(const PastAction& action) {
  const std::vector<std::string> parts = {action.directory,
                                          action.agent,
                                          action.kind,
                                          action.subject,
                                          action.verdict,
                                          action.confined ? "confined" : "",
                                          action.address,
                                          std::to_string(static_cast<int>(action.wanted)),
                                          action.call.SerializeAsString()};
  return Join(parts, std::string_view("\0", 1));
}

}  // namespace

History ReadHistory(Daemon& daemon, const v1::EvidenceQuery& query, bool refusals_only) {
  v1::AuditQuery rows;
  rows.set_since(query.since());
  rows.set_session(daemon.sessions.AuditPrefix(query.session()));
  for (const char* kind : {"hook", "net", "file"}) rows.add_kinds(kind);

  History history;
  LaunchPlaces launches(daemon.audit);
  std::map<std::string, PastAction> distinct;
  size_t bytes = 0;
  for (bool more = true; more;) {
    const v1::AuditPage page = daemon.audit.Read(rows);
    for (const v1::AuditRow& row : page.rows()) {
      const bool plainly_allowed =
          row.verdict() == "allow" && row.details().find("\"monitor\"") == std::string::npos;
      std::optional<PastAction> action;
      if (!refusals_only || !plainly_allowed) action = ActionOf(row);
      if (!action) continue;
      launches.Locate(row.session(), *action);
      std::string key = KeyOf(*action);
      if (!distinct.contains(key)) {
        bytes += key.size();
        history.complete &= distinct.size() < kMaxActions && bytes < kMaxActionBytes;
        if (!history.complete) continue;
      }
      PastAction& kept = distinct.try_emplace(std::move(key), std::move(*action)).first->second;
      ++kept.count;
      kept.last_id = row.id();
    }
    rows.set_after_id(page.last_id());
    more = page.more();
  }
  for (auto& [key, action] : distinct) history.actions.push_back(std::move(action));
  return history;
}

int64_t ForEachWithSpec(Daemon& daemon, const History& history, const v1::Context& context,
                        const std::function<void(const PastAction&, const Spec&)>& judge) {
  // A broken policy of the caller's is an error, not a reason to skip rows.
  const std::vector<std::string> registries =
      AskRegistryHosts(*daemon.sandboxes.Preview(context, ""));
  int64_t skipped = 0;
  const PastAction* first = nullptr;
  std::optional<Spec> spec;
  for (const PastAction& action : history.actions) {
    if (first == nullptr || first->directory != action.directory || first->agent != action.agent) {
      first = &action;
      v1::Context there = context;
      if (action.directory.starts_with('/')) there.set_directory(action.directory);
      try {
        spec = *daemon.sandboxes.Preview(there, action.agent);
        spec->registry_hosts = registries;
      } catch (const UserError&) {
        spec.reset();
      }
    }
    if (!spec) {
      skipped += action.count;
      continue;
    }
    spec->id = action.confined ? "replay" : "";  // The hook asks less where a kernel backs it.
    judge(action, *spec);
  }
  return skipped;
}

HostVerdict JudgePastConnection(const PastAction& action, const Spec& spec) {
  const HostPort target = ParseHostPort(action.subject).value_or(HostPort{action.subject});
  const bool base_url = target.port && action.source == spec.provider.base_url_variable;
  HostVerdict named = base_url ? JudgeChosenHost(spec, target.host, *target.port)
                               : JudgeHost(spec, target.host, target.port);
  const std::optional<Address> address = Address::Parse(action.address);
  if (!named.allowed || !address || !target.port) return named;
  return JudgeAddress(spec, named, {target.host, *target.port, *address});
}

}  // namespace agentjail
