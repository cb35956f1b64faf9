#include "policy/config/yaml_text.h"

#include <algorithm>

namespace agentjail {
namespace {

bool IsOneOf(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

}  // namespace

YamlText::YamlText(std::string text) : text_(std::move(text)) {
  if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
}

size_t YamlText::LineStart(size_t at) const { return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1; }

size_t YamlText::NextLine(size_t at) const {
  return std::min(text_.find('\n', at), text_.size() - 1) + 1;
}

// Skips spaces, line ends and comments.
size_t YamlText::SkipBlank(size_t at) const {
  while (at < text_.size() && IsOneOf(text_[at], " \t\n#")) {
    at = text_[at] == '#' ? NextLine(at) : at + 1;
  }
  return at;
}

size_t YamlText::ScalarEnd(size_t start, bool in_flow) const {
  const char quote = text_[start];
  if (IsOneOf(quote, "\"'")) {
    for (size_t at = start + 1; at + 1 < text_.size(); ++at) {
      const bool escape = quote == '"' ? text_[at] == '\\' : text_.compare(at, 2, "''") == 0;
      if (escape) {
        ++at;
      } else if (text_[at] == quote) {
        return at + 1;
      }
    }
    return text_.size();
  }
  size_t end = start;
  for (size_t at = start; at < text_.size() && text_[at] != '\n'; ++at) {
    const char c = text_[at];
    if (c == '#' && (at == start || at > end)) break;
    if (c == ':' && IsOneOf(text_[at + 1], in_flow ? " \t\n,]}" : " \t\n")) break;
    if (in_flow && IsOneOf(c, ",[]{}")) break;
    if (!IsOneOf(c, " \t")) end = at + 1;
  }
  return end;
}

size_t YamlText::FlowContentEnd(size_t open) const {
  size_t end = open + 1;
  int depth = 1;
  for (size_t at = SkipBlank(end); at < text_.size(); at = SkipBlank(end)) {
    if (IsOneOf(text_[at], "[{")) ++depth;
    if (IsOneOf(text_[at], "]}") && --depth == 0) break;
    end = IsOneOf(text_[at], "[]{},:") ? at + 1 : std::max(ScalarEnd(at, true), at + 1);
  }
  return end;
}

void YamlText::AppendLines(const std::string& lines) { text_ += lines; }

void YamlText::InsertAfterBlock(const Value& key, const std::string& lines) {
  const size_t key_indent = key.column - 1;
  size_t end = NextLine(key.offset);
  for (size_t at = SkipBlank(end); at < text_.size(); at = SkipBlank(end)) {
    const size_t indent = at - LineStart(at);
    const bool item = text_[at] == '-' && IsOneOf(text_[at + 1], " \n");
    const bool closes_flow = IsOneOf(text_[at], "]}");
    if (indent <= key_indent && !closes_flow && !(item && indent == key_indent)) break;
    end = NextLine(at);
  }
  text_.insert(end, lines);
}

size_t YamlText::IndentBeneath(const Value& key) const {
  const size_t first = SkipBlank(NextLine(key.offset));
  return first - LineStart(first);
}

void YamlText::ReplaceValue(const Value& key, const Value& old, const std::string& value,
                            bool in_flow) {
  if (old.kind == Value::Kind::kScalar) {
    text_.replace(old.offset, ScalarEnd(old.offset, in_flow) - old.offset, value);
    return;
  }
  const size_t colon = text_.find(':', ScalarEnd(key.offset, in_flow));
  if (colon == std::string::npos) return;
  const size_t start = text_.find_first_not_of(" \t", colon + 1);
  const size_t end = ScalarEnd(start, in_flow && old.kind == Value::Kind::kNull);
  text_.replace(colon + 1, end == start && !in_flow ? 0 : end - colon - 1,
                value.empty() ? "" : " " + value);
}

void YamlText::AppendToFlow(const Value& collection, const std::string& item) {
  const size_t open = text_.find_first_of("[{", collection.offset);
  if (open == std::string::npos) return;
  const size_t end = FlowContentEnd(open);
  const bool empty = end == open + 1;
  const bool trailing_comma = text_[end - 1] == ',';
  if (empty || SkipBlank(end) < NextLine(end)) {
    text_.insert(end, (empty ? "" : trailing_comma ? " " : ", ") + item);
    return;
  }
  // The bracket closes on a later line, so the item gets a line of its own.
  const size_t last = (collection.keys.empty() ? collection.items : collection.keys).back().column;
  text_.insert(NextLine(end), std::string(last - 1, ' ') + item + (trailing_comma ? ",\n" : "\n"));
  if (!trailing_comma) text_.insert(end, ",");
}

void YamlText::RemoveFromFlow(const Value& item) {
  size_t start = item.offset;
  size_t end = ScalarEnd(start, true);
  if (const size_t next = SkipBlank(end); text_[next] == ',' && next < NextLine(end)) {
    end = text_.find_first_not_of(' ', next + 1);
  } else if (const size_t before = text_.find_last_not_of(' ', start - 1); text_[before] == ',') {
    start = before;
  }
  text_.erase(start, end - start);
  const size_t line = LineStart(start);
  if (text_.find_first_not_of(' ', line) + 1 == NextLine(line)) {
    text_.erase(line, NextLine(line) - line);
  }
}

void YamlText::RemoveFromBlock(const Value& item) {
  const size_t line = LineStart(item.offset);
  const size_t after = text_.find_first_not_of(" \t", ScalarEnd(item.offset, false));
  if (after != std::string::npos && text_[after] == '#') {
    const size_t dash = text_.find_first_not_of(' ', line);
    text_.erase(dash, after - dash);
  } else {
    text_.erase(line, NextLine(item.offset) - line);
  }
}

}  // namespace agentjail
