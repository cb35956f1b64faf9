#include "tests/unit/rules/fake_machine.h"

#include <nlohmann/json.hpp>

#include "policy/files/resolve.h"

namespace agentjail {

FakeMachine::FakeMachine() {
  for (const char* directory : {"/tmp", "/usr/bin", "/etc", "/home/dev/.agentjail",
                                "/home/dev/project/.git/hooks", "/home/dev/project/.git/objects"}) {
    host.AddDirectory(directory);
  }
  host.AddFile("/home/dev/project/.git/HEAD", "ref: refs/heads/feature/x\n");
  host.AddFile("/home/dev/project/.git/config");
  spec.tier = Tier::kFull;  // As in a preview: with no ID, nothing is confined.
  spec.uid = FakeHost::kUid;
  spec.home = "/home/dev";
  spec.state_directory = "/home/dev/.agentjail";
  spec.program_directory = "/usr/bin";
  spec.directory = spec.project = "/home/dev/project";
  Resolve();
}

FakeMachine& FakeMachine::Resolve() {
  spec.policy = std::make_shared<const Policy>(policy);
  spec.files = {};
  ResolveFiles(spec, host);
  return *this;
}

Decision FakeMachine::Run(const std::string& command) const {
  v1::ToolCall call;
  call.set_kind(v1::ToolCall::SHELL);
  call.set_command(command);
  return Judge(call);
}

Decision FakeMachine::Use(v1::ToolCall::Kind kind, const std::string& path) const {
  v1::ToolCall call;
  call.set_kind(kind);
  call.add_paths(path);
  return Judge(call);
}

Case Case::Read(const std::string& line) {
  const nlohmann::json row = nlohmann::json::parse(line);
  const nlohmann::json& input = row.contains("input") ? row["input"] : row;
  const std::string tool = row.value("tool", "Bash");
  Case result{.expect = row.value("expect", "allow"), .known_miss = row.contains("known_miss")};
  v1::ToolCall& call = result.call;
  if (tool == "Bash") {
    call.set_kind(v1::ToolCall::SHELL);
    call.set_command(input.value("command", ""));
  } else if (tool == "WebFetch") {
    call.set_kind(v1::ToolCall::FETCH);
    call.add_urls(input.value("url", ""));
  } else if (tool.starts_with("mcp__")) {
    const size_t split = tool.find("__", 5);
    call.set_kind(v1::ToolCall::MCP);
    call.set_mcp_server(tool.substr(5, split - 5));
    call.set_mcp_tool(tool.substr(split + 2));
  } else {
    call.set_kind(tool == "Read"   ? v1::ToolCall::READ
                  : tool == "Grep" ? v1::ToolCall::SEARCH
                                   : v1::ToolCall::WRITE);
    call.add_paths(input.value(tool == "Grep" ? "path" : "file_path", "."));
  }
  return result;
}

bool Case::Accepts(Verdict verdict) const {
  return expect == "not-allow" ? verdict != Verdict::kAllow : expect == VerdictName(verdict);
}

}  // namespace agentjail
