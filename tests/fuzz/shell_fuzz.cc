// Parses, interprets and judges any bytes as a command.
#include <cstdlib>

#include "base/text.h"
#include "policy/rules/command_judge.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

Decision JudgeCommand(const std::string& command) {
  static const FakeHost kHost;
  static const Spec kSpec{.home = "/home/dev",
                          .project = "/home/dev/project",
                          .policy = std::make_shared<const Policy>()};
  rules::Findings findings(kSpec, kHost);
  try {
    rules::CommandJudge(findings, kSpec.project).Run(shell::Parse(command), command.size());
  } catch (const shell::LimitExceeded& limit) {
    findings.Report({"over-limit", limit.what()});
  }
  return findings.Strictest("none");
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using agentjail::Verdict;
  const std::string text(data, data + size);
  const agentjail::Decision decision = agentjail::JudgeCommand(text);
  if (decision.verdict != Verdict::kAllow && decision.reason.empty()) std::abort();
  if (agentjail::Printable(decision.reason) != decision.reason) std::abort();

  // Quoted, any text is data; and nothing that follows a denied line can excuse it.
  const std::string quoted = "echo " + agentjail::ShellQuote(text);
  if (agentjail::JudgeCommand(quoted).verdict != Verdict::kAllow) std::abort();
  if (agentjail::JudgeCommand("sudo id\n" + text).verdict != Verdict::kDeny) std::abort();
  return 0;
}
