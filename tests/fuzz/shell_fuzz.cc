// Sources: policy/rules/fan_out.cc policy/rules/file_effects.cc policy/rules/findings.cc
// policy/rules/models.cc policy/rules/pack_node.cc policy/rules/pattern.cc policy/rules/places.cc
// policy/rules/printing.cc policy/rules/program.cc policy/rules/read_pack.cc
// policy/rules/user_pattern.cc
// policy/rules/read_programs.cc policy/rules/rule_set.cc policy/rules/script_effects.cc
// policy/rules/script_tokens.cc policy/rules/statements.cc policy/shell/braces.cc
// policy/shell/builtins.cc policy/shell/expand.cc policy/shell/interpreter.cc
// policy/shell/parameter.cc policy/shell/parse.cc policy/shell/parse_compound.cc
// policy/shell/parse_redirection.cc policy/shell/parse_word.cc policy/shell/scan.cc
// policy/shell/variables.cc policy/rules/command_judge.cc policy/files/judge_path.cc
// policy/files/path_rule.cc policy/files/device_paths.cc policy/secrets/names.cc policy/host.cc
// tests/unit/fake_host.cc base/environment.cc base/path.cc base/text.cc

// Parses, interprets and judges any bytes as a command. Run it from the project's root.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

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

// The real ones are embedded by the build. Those that only define programs and places go first.
std::vector<PackText> rules::BuiltInPacks() {
  std::vector<PackText> packs;
  for (const auto& file : std::filesystem::directory_iterator("policy/rules/packs")) {
    std::ifstream stream(file.path());
    packs.push_back({file.path(), {std::istreambuf_iterator<char>(stream), {}}});
  }
  std::partition(packs.begin(), packs.end(), [](const PackText& pack) {
    return pack.text.find("rules:\n") == std::string::npos;
  });
  return packs;
}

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
