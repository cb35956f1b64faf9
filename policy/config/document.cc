#include "policy/config/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace agentjail {
namespace {

using Kind = Value::Kind;
constexpr int kMaxDocuments = 8;

Value At(Kind kind, const YAML::Mark& mark) {
  return {.kind = kind,
          .line = mark.line + 1,
          .column = mark.column + 1,
          .offset = static_cast<size_t>(mark.pos)};
}

// Builds values from the parser's events, which is where the limits can be kept.
class Builder : public YAML::EventHandler {
 public:
  Builder(std::string_view text, const std::string& name) : text_(text), name_(name) {}

  Value TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Value value = At(Kind::kNull, mark);
    // In a list, `~` is meant as the home directory.
    const bool in_list = !open_.empty() && open_.back().value.kind == Kind::kList;
    if (in_list && value.offset < text_.size() && text_[value.offset] == '~') {
      value.kind = Kind::kScalar;
      value.text = "~";
    }
    Count(value);
    Add(std::move(value), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Value value = At(Kind::kScalar, mark);
    if (tag.size() > 1 && tag.starts_with('!')) {
      Reject(name_, value, "YAML reads '" + tag + "' as a tag; put the value in quotes");
    }
    // YAML would silently join a forgotten or misplaced dash to the item above it.
    const bool bare = tag == "?" && anchor == YAML::NullAnchor && value.offset < text_.size();
    if (bare && !text_.substr(value.offset).starts_with(text)) {
      Reject(name_, value,
             "this runs on into the next line; mend that line's indentation, dash or `key: `");
    }
    value.text = text;
    Count(value);
    Add(std::move(value), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Value here = At(Kind::kNull, mark);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) Reject(name_, here, "an alias contains itself; write it out");
    CountCopy(found->second, here, open_.size());
    Add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    Open(At(Kind::kList, mark), anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    Open(At(Kind::kMap, mark), anchor, style);
  }
  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  struct Unfinished {
    Value value;
    YAML::anchor_t anchor;
    std::map<std::string, int> key_lines;
  };

  void Count(const Value& value) { Count(value, value, open_.size()); }

  void Count(const Value& value, const Value& where, size_t depth) {
    if (depth > kMaxPolicyDepth) {
      Reject(name_, where,
             "nested deeper than the limit of " + std::to_string(kMaxPolicyDepth) +
                 " levels; no policy key needs that");
    }
    bytes_ += value.text.size();
    if (++nodes_ > kMaxPolicyNodes || bytes_ > kMaxPolicyBytes) {
      Reject(name_, where,
             "with aliases expanded, the file is past the limit of " +
                 std::to_string(kMaxPolicyNodes) + " values or 1 MiB; shorten it");
    }
  }

  void CountCopy(const Value& value, const Value& where, size_t depth) {
    Count(value, where, depth);
    for (const Value& key : value.keys) CountCopy(key, where, depth + 1);
    for (const Value& item : value.items) CountCopy(item, where, depth + 1);
  }

  void Open(Value value, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    Count(value);
    value.flow = style == YAML::EmitterStyle::Flow;
    open_.push_back({std::move(value), anchor});
  }

  void Close() {
    Unfinished done = std::move(open_.back());
    open_.pop_back();
    Add(std::move(done.value), done.anchor);
  }

  void Add(Value value, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    if (open_.empty()) return SetRoot(std::move(value));
    Value& parent = open_.back().value;
    if (parent.kind == Kind::kList || parent.keys.size() > parent.items.size()) {
      parent.items.push_back(std::move(value));
      return;
    }
    if (value.kind != Kind::kScalar) Reject(name_, value, "expected a key; write `key: value`");
    const auto [first, fresh] = open_.back().key_lines.emplace(value.text, value.line);
    if (!fresh) {
      Reject(name_, value,
             "duplicate key '" + value.text + "'; merge it with the one on line " +
                 std::to_string(first->second));
    }
    parent.keys.push_back(std::move(value));
  }

  void SetRoot(Value value) {
    if (value.kind == Kind::kNull) return;
    if (root_.kind != Kind::kNull) {
      Reject(name_, value,
             "a second document starts here; remove the `---` or mend the indentation");
    }
    root_ = std::move(value);
  }

  std::string_view text_;
  const std::string& name_;
  std::vector<Unfinished> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  Value root_;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

// The parser misreads these, or blames another line.
void CheckCharacters(std::string_view text, const std::string& name) {
  const bool indentation_matters = !Trim(text).starts_with('{');
  int number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    const auto reject = [&](size_t at, const std::string& message) {
      Reject(name, {.line = number, .column = static_cast<int>(at) + 1}, message);
    };
    const auto control = std::ranges::find_if(
        line, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7F; });
    if (control != line.end()) {
      reject(control - line.begin(), "a control character; save the file as plain UTF-8 text");
    }
    const size_t start = line.find_first_not_of(" \t");
    if (start == std::string_view::npos || line[start] == '#') continue;
    if (line.substr(start).starts_with("```")) reject(start, "a Markdown fence; remove this line");
    if (line.substr(start).starts_with("// ")) reject(start, "YAML has no // comments; write #");
    if (indentation_matters && line.find('\t') < start) {
      reject(line.find('\t'), "YAML does not allow a tab in indentation; use spaces");
    }
    if (const size_t at = line.find("\xC2\xA0"); at < line.find_first_of("#\"'")) {
      reject(at, "a no-break space; type an ordinary space");
    }
  }
}

[[noreturn]] void RejectSyntax(const YAML::Exception& error, std::string_view text,
                               const std::string& name) {
  Value where = At(Kind::kNull, error.mark);
  where.line = std::max(where.line, 1);
  where.column = std::max(where.column, 1);
  const auto mentions = [&](const char* word) { return error.msg.find(word) != std::string::npos; };
  if (mentions("anchor") || mentions("alias")) {
    Reject(name, where, "YAML reads a leading * or & as an alias; put the value in quotes");
  }
  if (mentions("EOF in scalar")) Reject(name, where, "a quote is never closed; close it");
  if (mentions("flow")) Reject(name, where, "a [ or { is not closed; close it, or quote the value");
  if (mentions("escape") && text.find('\\') != std::string_view::npos) {
    Reject(name, where, error.msg + "; put text with a backslash in 'single quotes'");
  }
  Reject(name, where,
         "not valid YAML (" + error.msg + "); check the indentation, and write `key: value`");
}

}  // namespace

const Value* Value::Find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &Value::text);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

Value ParseDocument(std::string_view text, const std::string& name) {
  CheckCharacters(text, name);
  // yaml-cpp overlooks an unclosed quote when a line end follows it.
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  std::istringstream stream{std::string(text)};
  Builder builder(text, name);
  try {
    YAML::Parser parser(stream);
    // On a stray comma, yaml-cpp finds empty documents without end.
    for (int count = 0; parser.HandleNextDocument(builder); ++count) {
      if (count == kMaxDocuments) throw YAML::Exception(YAML::Mark(), "a stray comma or `---`");
    }
  } catch (const YAML::Exception& error) {
    RejectSyntax(error, text, name);
  }
  return builder.TakeRoot();
}

void Reject(const std::string& name, const Value& where, const std::string& message) {
  const std::string position =
      where.line == 0 ? "" : ":" + std::to_string(where.line) + ":" + std::to_string(where.column);
  throw UserError(name + position + ": " + message);
}

std::string ToYaml(std::string_view scalar) {
  const bool plain =
      !scalar.empty() && scalar != "~" && scalar != "-" && scalar != "---" &&
      ToLower(scalar) != "null" && std::ranges::all_of(scalar, [](unsigned char c) {
        return std::isalnum(c) || std::string_view("~/._-+").find(c) != std::string_view::npos;
      });
  if (plain) return std::string(scalar);
  std::string quoted = "\"";
  for (const char c : scalar) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\n' ? "\\n" : std::string(1, c);
  }
  return quoted + '"';
}

std::string ToYaml(const Value& value) {
  if (value.kind == Kind::kNull) return "null";
  if (value.kind == Kind::kScalar) return ToYaml(value.text);
  std::vector<std::string> pieces;
  for (size_t i = 0; i < value.items.size(); ++i) {
    const std::string key = value.kind == Kind::kMap ? ToYaml(value.keys[i]) + ": " : "";
    pieces.push_back(key + ToYaml(value.items[i]));
  }
  const std::string inside = Join(pieces, ", ");
  return value.kind == Kind::kMap ? "{" + inside + "}" : "[" + inside + "]";
}

}  // namespace agentjail
