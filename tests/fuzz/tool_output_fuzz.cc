// The paths and hosts in what a tool printed, and the files that a command or its script names.
#include <cstdint>
#include <cstdlib>

#include "daemon/approvals/dependencies.h"
#include "policy/agents/explain.h"
#include "proto/tool.pb.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

Spec ProjectSpec() {
  Spec spec{.tier = Tier::kFull,
            .home = "/home",
            .directory = "/home/p",
            .project = "/home/p",
            .policy = std::make_shared<Policy>()};
  spec.files.Set({"/home", Access::kRead, PathClass::kHome});
  spec.files.Set({"/home/.ssh", Access::kNone, PathClass::kSecret});
  spec.files.Set({"/home/p", Access::kWrite, PathClass::kProject});
  spec.files.Set({"/home/p/.git/config", Access::kRead, PathClass::kTrigger});
  return spec;
}

void CheckExplanation(const Spec& spec, const Host& host, const std::string& command,
                      const std::string& output) {
  v1::ExplainRequest request;
  request.mutable_call()->set_command(command);
  request.set_output(output);
  const agents::RefusedHost hosts[] = {{"a.test:443", "network/default", "not listed"}};
  const std::string text = DescribeRefusals(FindRefusals(spec, host, request, hosts));
  if (text.find_first_of("\033\r\a") != text.npos) std::abort();
}

}  // namespace
}  // namespace agentjail

// The first line is the command. The rest is both its output and a script in the project.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const agentjail::Spec kSpec = agentjail::ProjectSpec();
  const std::string text(data, data + size);
  const std::string command = text.substr(0, text.find('\n'));
  const std::string rest = text.substr(command.size());
  agentjail::FakeHost host;
  host.AddFile("/home/p/.git/config").AddFile("/home/p/a.py", rest).AddFile("/home/p/d/Makefile");
  host.AddFile("/home/.ssh/k").AddFile("/srv/x").AddLink("/home/p/loop", "loop");
  host.AddLink("/home/p/d/up", "..").AddLink("/home/p/key", "../.ssh/k");

  agentjail::CheckExplanation(kSpec, host, command, rest);
  const auto found = agentjail::FindDependencies(kSpec, host, kSpec.project, {"a.py", command});
  if (found.complete && !found.digests.contains("/home/p/a.py")) std::abort();
  if (found.digests.contains("/home/.ssh/k")) std::abort();
  return 0;
}
