#include "base/text.h"
#include "policy/rules/findings.h"
#include "proto/tool.pb.h"

namespace agentjail {
namespace {

// A machine on which nothing exists.
class EmptyHost : public Host {
 public:
  Node Stat(const std::string&) const override { return {}; }
  std::string LinkTarget(const std::string&) const override { return {}; }
  std::vector<DirectoryEntry> List(const std::string&, size_t) const override { return {}; }
  std::optional<std::string> Read(const std::string&, size_t) const override { return {}; }
  NameMatches Find(const NameSearch&) const override { return {}; }
};

// The policy gives the rules that read its lists something to match.
Spec ImaginarySpec(const std::shared_ptr<const RuleSet>& rules) {
  Policy policy{.blocked_commands = {{"^make deploy"}},
                .blocked_web = {{"*.blocked.example"}},
                .rules = rules};
  for (const rules::Rule& rule : rules->definitions().rules)
    policy.enabled_rules.push_back({rule.info.id});
  policy.mcp.servers["notes"] = {{"search"}, {"erase"}, {"share"}};
  policy.skills = {.allowed = {{"team:*"}}, .blocked = {{"team:deploy"}}, .ask = {{"team:mail"}}};
  Spec spec{.home = "/home/dev",
            .state_directory = "/home/dev/.agentjail",
            .directory = "/home/dev/project",
            .project = "/home/dev/project",
            .policy = std::make_shared<const Policy>(std::move(policy)),
            .mcp_servers = {"notes"}};
  spec.files.Set({.path = "/", .access = Access::kWrite, .path_class = PathClass::kTemporary});
  spec.files.Set({.path = spec.project + "/.vscode/tasks.json",
                  .access = Access::kRead,
                  .path_class = PathClass::kTrigger});
  return spec;
}

v1::ToolCall CallOf(const rules::Example& example) {
  v1::ToolCall call;
  const std::string& tool = example.tool;
  if (tool == "shell") {
    call.set_kind(v1::ToolCall::SHELL);
    call.set_command(example.text);
  } else if (tool == "fetch") {
    call.set_kind(v1::ToolCall::FETCH);
    call.add_urls(example.text);
  } else if (tool == "mcp") {
    const size_t slash = example.text.find('/');
    call.set_kind(v1::ToolCall::MCP);
    call.set_mcp_server(example.text.substr(0, slash));
    call.set_mcp_tool(example.text.substr(slash + 1));
  } else if (tool == "skill") {
    call.set_kind(v1::ToolCall::SKILL);
    call.set_skill(example.text);
  } else {
    call.set_kind(tool == "read"    ? v1::ToolCall::READ
                  : tool == "write" ? v1::ToolCall::WRITE
                                    : v1::ToolCall::SEARCH);
    call.add_paths(example.text);
  }
  return call;
}

}  // namespace

std::vector<std::string> CheckExamples(const std::shared_ptr<const RuleSet>& rules) {
  const Spec spec = ImaginarySpec(rules);
  const EmptyHost host;
  std::vector<std::string> failures;
  for (const rules::Rule& rule : rules->definitions().rules) {
    for (const rules::Example& example : rule.examples) {
      rules::Findings findings(spec, host);
      rules::Examine(CallOf(example), findings);
      if (findings.Fired(rule.info.id) == example.should_match) continue;
      failures.push_back(Printable(example.position + ": " + rule.info.id + " should " +
                                   (example.should_match ? "" : "not ") +
                                   "match: " + example.text));
    }
  }
  return failures;
}

}  // namespace agentjail
