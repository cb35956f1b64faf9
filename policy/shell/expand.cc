#include <algorithm>
#include <utility>

#include "base/path.h"
#include "policy/shell/braces.h"
#include "policy/shell/interpreter.h"

namespace agentjail::shell {
namespace {

constexpr size_t kWorkPerField = 48;

// Gathers the fields of one word.
class FieldBuilder {
 public:
  explicit FieldBuilder(Values& fields) : fields_(fields) {}

  void Add(const Value& value) {
    if (!std::exchange(open_, true)) fields_.emplace_back();
    fields_.back() += value;
  }

  void AddSplit(const Value& value) {
    constexpr std::string_view kBlanks = " \t\n";
    if (value.text.find_first_of(kBlanks) == 0) Close();
    const Values pieces = SplitValue(value, kBlanks);
    for (const Value& piece : pieces) {
      if (&piece != pieces.data()) Close();
      Add(piece);
    }
    if (!value.text.empty() && kBlanks.find(value.text.back()) != std::string_view::npos) Close();
  }

  void Close() { open_ = false; }

 private:
  Values& fields_;
  bool open_ = false;
};

}  // namespace

void Interpreter::Expand(const Word& word, const Value& input, Values& fields) {
  const size_t before = fields.size();
  for (const Pieces& pieces : ExpandBraces(word, [this](size_t units) { Charge(units); })) {
    FieldBuilder builder(fields);
    for (const Piece& piece : pieces) {
      if (piece.part == nullptr) {
        Charge(piece.text.size());
        const bool first = &piece == pieces.data();
        builder.Add({first ? ExpandTilde(piece.text, pieces.size() == 1) : piece.text});
        continue;
      }
      const Values values = ExpandPart(*piece.part, input);
      for (const Value& value : values) {
        if (&value != values.data()) builder.Close();
        piece.part->quoted ? builder.Add(value) : builder.AddSplit(value);
      }
    }
  }
  Charge((fields.size() - before) * kWorkPerField);
}

Value Interpreter::ExpandWhole(const Word& word, const Value& input) {
  Value whole;
  for (const Part& part : word.parts) {
    if (&part == word.parts.data() && part.kind == Part::Kind::kText && !part.quoted) {
      Charge(part.text.size());
      whole.text = ExpandTilde(part.text, word.parts.size() == 1);
      continue;
    }
    const Values values = ExpandPart(part, input);
    for (const Value& value : values) {
      if (&value != values.data()) whole.text += ' ';
      whole += value;
    }
  }
  return whole;
}

Values Interpreter::ExpandPart(const Part& part, const Value& input) {
  Charge(1 + part.text.size());
  if (part.kind == Part::Kind::kText) return {{part.text}};
  if (part.kind == Part::Kind::kParameter) return ExpandParameter(part, input);
  if (part.kind == Part::Kind::kUnparsed) world_.Notice(World::Hazard::kSyntaxError, {part.text});

  const NestingGuard guard(depth_, kMaxCallDepth);
  const Subshell subshell(*this);
  for (const Word& word : part.words) ExpandWhole(word, input);
  if (!part.script) return {Value::Unknown()};
  Value output = Execute(*part.script, input);
  if (part.kind == Part::Kind::kProcess) {
    const Value pipe{"/dev/fd/" + std::to_string(63 + pipes_++)};
    world_.WriteFile(pipe, output, false);
    return {pipe};
  }
  output.text.erase(output.text.find_last_not_of('\n') + 1);
  return {output};
}

// `text` starts a word. Bash also expands a tilde after the "=" of what looks like an assignment.
std::string Interpreter::ExpandTilde(std::string_view text, bool ends_word) {
  const size_t name = NameLength(text);
  const size_t tilde = name > 0 && text.substr(name).starts_with("=~") ? name + 1 : 0;
  if (!text.substr(tilde).starts_with('~')) return std::string(text);
  const size_t slash = std::min(text.find('/', tilde), text.size());
  if (slash == text.size() && !ends_word) return std::string(text);

  const std::string_view user = text.substr(tilde + 1, slash - tilde - 1);
  std::string expanded(text.substr(0, tilde));
  if (user.empty() || user == "+" || user == "-") {
    const std::optional<Values> value = Lookup(user.empty()  ? "HOME"
                                               : user == "+" ? "PWD"
                                                             : "OLDPWD");
    expanded += value && !value->empty() ? value->front().text : Value::Unknown().text;
  } else if (NameLength(user) == 0) {
    return std::string(text);
  } else if (user == BaseName(home_) || world_.Inherited("USER").value_or(Value{}).text == user) {
    expanded += home_;
  } else {
    expanded += user == "root" ? "/root" : JoinPath("/home", user);
  }
  return expanded.append(text.substr(slash));
}

}  // namespace agentjail::shell
