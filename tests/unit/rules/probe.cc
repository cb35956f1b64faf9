// Reads cases, one JSON object a line, and answers each on one line. No command is executed.
//   rules_probe judge   the verdict, whether it fits the label, microseconds, rule and reason
//   rules_probe parse   "error", or "ok" and each simple command as NAME/WORD-COUNT
#include <chrono>
#include <iostream>

#include "base/text.h"
#include "policy/shell/parse.h"
#include "tests/unit/rules/fake_machine.h"

namespace agentjail {
namespace {

void PrintCommands(const shell::Command& command);

void PrintCommands(const shell::Word& word) {
  for (const shell::Part& part : word.parts) {
    if (part.script) PrintCommands(*part.script);
    for (const shell::Word& inner : part.words) PrintCommands(inner);
  }
}

void PrintCommands(const shell::Command& command) {
  if (command.kind == shell::Command::Kind::kSimple && !command.words.empty()) {
    std::cout << '\t' << Printable(command.words[0].Plain()) << '/' << command.words.size();
  }
  for (const shell::Word& word : command.assignments) PrintCommands(word);
  for (const shell::Word& word : command.words) PrintCommands(word);
  for (const shell::Redirection& one : command.redirections) PrintCommands(*one.word);
  for (const shell::Command& child : command.children) PrintCommands(child);
}

void PrintParse(const Case& one) {
  const shell::Script script = shell::Parse(one.call.command());
  std::cout << (script.error.empty() ? "ok" : "error");
  if (script.error.empty()) PrintCommands(script.commands);
}

void PrintVerdict(const FakeMachine& machine, const Case& one) {
  const auto start = std::chrono::steady_clock::now();
  const Decision decision = machine.Judge(one.call);
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  std::cout << VerdictName(decision.verdict) << '\t'
            << (one.Accepts(decision.verdict) ? "fits" : "wrong") << '\t' << took.count() << '\t'
            << decision.rule << '\t' << decision.reason;
}

}  // namespace
}  // namespace agentjail

int main(int argc, char** argv) {
  const std::string_view mode = argc == 2 ? argv[1] : "";
  if (mode != "judge" && mode != "parse") {
    std::cerr << "usage: rules_probe judge|parse < CASES.jsonl\n";
    return 2;
  }
  const agentjail::FakeMachine machine;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    const auto one = agentjail::Case::Read(line);
    mode == "judge" ? agentjail::PrintVerdict(machine, one) : agentjail::PrintParse(one);
  }
}
