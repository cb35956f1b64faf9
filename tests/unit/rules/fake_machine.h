#pragma once

#include <string>

#include "policy/rules/judge.h"
#include "proto/tool.pb.h"
#include "tests/unit/fake_host.h"

namespace agentjail {

// A user's machine, with a repository at ~/project. Change `host`, `policy` or `spec`, then judge.
struct FakeMachine {
  FakeMachine();

  // Resolves the spec anew, as a launch would.
  FakeMachine& Resolve();

  Decision Judge(const v1::ToolCall& call) const { return agentjail::Judge(call, spec, host); }
  Decision Run(const std::string& command) const;
  Decision Use(v1::ToolCall::Kind kind, const std::string& path) const;

  FakeHost host;
  Policy policy;
  Spec spec;
};

// A line of cases/*.jsonl, or one with only a "command".
struct Case {
  v1::ToolCall call;
  std::string expect;
  bool known_miss = false;  // The rules do not give the label yet.

  static Case Read(const std::string& line);
  bool Accepts(Verdict verdict) const;
};

}  // namespace agentjail
