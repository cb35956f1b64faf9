#include "policy/rules/printing.h"

#include <algorithm>

#include "base/path.h"

namespace agentjail::rules {

namespace {

shell::Value Listing(const Arguments& command) {
  if (command.OwnOperands().empty()) return {"*\n"};
  const std::string ending = command.Has("-d") ? "\n" : std::string{'/', shell::kUnknown, '\n'};
  shell::Value list;
  for (const Operand& operand : command.OwnOperands()) (list += operand.value) += {ending};
  return list;
}

shell::Value SearchedFiles(const Arguments& command) {
  shell::Value list;
  for (const Operand& operand : command.operands) {
    if (operand.role == Role::kRead) (list += operand.value) += {"\n"};
    if (operand.role == Role::kReadTree) (list += operand.value) += {"/*\n"};
  }
  return list;
}

// A line that stood for every name in a directory now stands for some of them.
shell::Value Selection(shell::Value lines) {
  for (size_t at = 0; (at = lines.text.find("*\n", at)) != std::string::npos; ++at) {
    if (at == 0 || lines.text[at - 1] == '/') lines.text[at] = shell::kUnknown;
  }
  return lines;
}

}  // namespace

shell::Value Printed(const Arguments& command, const shell::Value& content) {
  switch (command.program->prints) {
    case Output::kNothing:
      return {};
    case Output::kInput:
      return content;
    case Output::kSelection:
      if (command.Has("-[lL]") || command.Has("--files-with*"))
        return Selection(SearchedFiles(command));
      return command.Has("-v") ? content : Selection(content);
    case Output::kOperands:
      return Listing(command);
    case Output::kDownload:
      return shell::Value::Unknown(shell::kDownload);
    case Output::kEnvironment:
      return shell::Value::Unknown(command.OwnOperands().empty() ? shell::kEnvironment : 0U);
    default:
      return shell::Value::Unknown(content.origins);
  }
}

shell::Value Echo(shell::Words words) {
  std::string flags;
  for (words = words.subspan(1); !words.empty(); words = words.subspan(1)) {
    const std::string& word = words[0].text;
    if (word.size() < 2 || word[0] != '-' || word.find_first_not_of("neE", 1) < word.size()) break;
    flags += word;
  }
  shell::Value line;
  for (const shell::Value& word : words) {
    if (&word != words.data()) line.text += ' ';
    line += word;
  }
  if (flags.find('e') != std::string::npos) line.text = shell::DecodeEscapes(line.text);
  if (flags.find('n') == std::string::npos) line.text += '\n';
  return line;
}

shell::Value Printf(shell::Words words, shell::Interpreter& shell) {
  words = words.subspan(words.size() > 1 && words[1].text == "--" ? 2 : 1);
  if (words.empty()) return {};
  const std::string format = shell::DecodeEscapes(words[0].text);
  shell::Value output{.origins = words[0].origins};
  size_t next = 1;
  do {
    shell.Charge(format.size());
    for (size_t i = 0; i < format.size(); ++i) {
      if (format[i] != '%' || format[++i] == '%') {
        output.text += format[i];
        continue;
      }
      i = std::min(format.find_first_not_of("0123456789.-+# ", i), format.size());
      if (next == words.size()) continue;
      const shell::Value& word = words[next++];
      output += {format[i] == 'b' ? shell::DecodeEscapes(word.text) : word.text, word.origins};
    }
  } while (next > 1 && next < words.size());
  // To whatever reads a list of names, NUL is another end of line.
  std::ranges::replace(output.text, '\0', '\n');
  return output;
}

shell::Value DecodeBase64(const shell::Value& encoded) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (!shell::IsKnown(encoded.text))
    return shell::Value::Unknown(encoded.origins | shell::kDecoded);
  shell::Value decoded{.origins = encoded.origins};
  unsigned bits = 0, count = 0;
  for (const char c : encoded.text) {
    const size_t digit = kAlphabet.find(c);
    if (digit == std::string_view::npos) continue;
    bits = bits << 6 | digit;
    if ((count += 6) >= 8) decoded.text += static_cast<char>(bits >> (count -= 8));
  }
  return decoded;
}

shell::Value ListProcesses(const Arguments& command) {
  const bool narrowed = command.Has("-[CpPgst]") || command.Has("--*pid") ||
                        (command.name == "pgrep" && !command.operands.empty());
  return narrowed ? shell::Value::Unknown() : shell::Value{"*\n"};
}

shell::Value TemporaryName(const Arguments& mktemp) {
  const std::string name =
      mktemp.operands.empty() ? "tmp.XXXXXXXXXX" : mktemp.operands[0].value.text;
  for (const Option& option : mktemp.options) {
    const bool names_parent = option.name == "-p" || option.name == "--tmpdir";
    if (names_parent && !option.value.text.empty()) return {JoinPath(option.value.text, name)};
  }
  const bool in_temporary = mktemp.operands.empty() || mktemp.Has("-t") || mktemp.Has("--tmpdir");
  return {in_temporary ? JoinPath("/tmp", name) : name};
}

}  // namespace agentjail::rules
