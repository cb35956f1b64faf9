#include <charconv>

#include "base/text.h"
#include "policy/shell/interpreter.h"

namespace agentjail::shell {
namespace {

std::optional<size_t> ToIndex(std::string_view text) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return index;
}

// ${text#pattern}, and its ##, % and %% forms.
std::string RemoveAffix(const std::string& text, std::string_view operation,
                        std::string_view pattern) {
  const std::string_view view = text;
  for (size_t i = 0; i <= text.size(); ++i) {
    const size_t length = operation.size() == 2 ? text.size() - i : i;
    if (operation[0] == '#') {
      if (GlobMatch(pattern, view.substr(0, length))) return text.substr(length);
    } else if (GlobMatch(pattern, view.substr(text.size() - length))) {
      return text.substr(0, text.size() - length);
    }
  }
  return text;
}

// ${text/old/new} and ${text//old/new}, for an `old` without wildcards.
std::string Substitute(std::string text, bool all, std::string_view operand) {
  const std::string_view old = operand.substr(0, operand.find('/'));
  if (old.empty() || old.find_first_of("*?[#%") != std::string_view::npos) return {kUnknown};
  const std::string_view replacement = operand.substr(std::min(old.size() + 1, operand.size()));
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at)) {
    text.replace(at, old.size(), replacement);
    at += replacement.size();
    if (!all) break;
  }
  return text;
}

std::string Transform(const std::string& text, const std::string& operation,
                      std::string_view operand) {
  if (operation[0] == '#' || operation[0] == '%') return RemoveAffix(text, operation, operand);
  if (operation[0] == '/') return Substitute(text, operation.size() == 2, operand);
  if (operation[0] == ',') return ToLower(text);
  return {kUnknown};
}

}  // namespace

std::optional<Values> Interpreter::Lookup(std::string_view name) {
  if (const std::optional<size_t> position = ToIndex(name); position && *position > 0) {
    const Values* arguments = variables_.Find("@");
    if (arguments == nullptr) return std::nullopt;
    if (*position > arguments->size()) return Values{{}};
    Charge((*arguments)[*position - 1].text.size());
    return Values{(*arguments)[*position - 1]};
  }
  if (const Values* values = variables_.Find(name == "*" ? "@" : name)) {
    for (const Value& value : *values) Charge(1 + value.text.size());
    return *values;
  }
  if (name == "HOME") return Values{{home_}};
  if (name == "PWD") return Values{{directory()}};
  if (name == "IFS") return Values{{" "}};
  if (std::optional<Value> value = world_.Inherited(name)) return Values{std::move(*value)};
  const bool always_set = name == "RANDOM" || name == "USER" || name == "UID" || name == "PPID" ||
                          name == "OLDPWD" || name == "BASH_SOURCE" ||
                          (NameLength(name) == 0 && name != "@" && name != "*");
  if (always_set) return Values{Value::Unknown()};
  return std::nullopt;
}

Values Interpreter::ExpandParameter(const Part& part, const Value& input) {
  const NestingGuard guard(depth_, kMaxCallDepth);
  std::optional<Values> values = Lookup(part.text);
  if (part.text.size() > 1 && part.text[0] == '!') {
    const std::optional<Values> name = Lookup(std::string_view(part.text).substr(1));
    if (name && name->size() == 1) values = Lookup(name->front().text);
  }
  const bool braced = !part.words.empty();
  const std::string subscript = braced ? ExpandWhole(part.words[1], input).text : "";
  const Value operand = braced ? ExpandWhole(part.words[0], input) : Value{};
  if (values && part.text != "@" && part.text != "*") {
    // An index that is not known may select any element.
    if (const std::optional<size_t> index = subscript.empty() ? 0 : ToIndex(subscript)) {
      values = Values{*index < values->size() ? (*values)[*index] : Value{}};
    }
  }

  const bool empty = !values || values->empty() || values->front().text.empty();
  const std::string& operation = part.operation;
  if (operation.ends_with('-') || operation.ends_with('=')) {
    if (values && (!empty || operation[0] != ':')) return *values;
    if (operation.ends_with('=')) SetVariable(part.text, operand);
    return {operand};
  }
  if (operation.ends_with('+')) return {values && empty ? Value{} : operand};
  if (operation.ends_with('?')) return empty ? Values{{kUnknown + part.text}} : *values;
  if (!values) return {{std::string(1, kUnset)}};
  if (operation.empty() || (operation == ":" && values->size() > 1)) return *values;

  constexpr size_t kLongestTransformed = 256;  // Matching every affix takes cubic time at worst.
  for (Value& value : *values) {
    const bool small = value.text.size() + operand.text.size() <= kLongestTransformed;
    if (small) Charge(value.text.size() * (1 + operand.text.size()));
    value.text = small ? Transform(value.text, operation, operand.text) : Value::Unknown().text;
  }
  return *values;
}

}  // namespace agentjail::shell
