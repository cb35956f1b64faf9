#include "base/json_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace agentjail {
namespace json_text {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;

// The position after the string that opens at `quote`.
size_t StringEnd(std::string_view text, size_t quote) {
  for (size_t i = quote + 1; i < text.size(); ++i) {
    if (text[i] == '"') return i + 1;
    if (text[i] == '\\') ++i;
  }
  return text.size();
}

// The position after the comment at `start`, or `start` if there is none.
size_t CommentEnd(std::string_view text, size_t start) {
  if (text.substr(start, 2) == "//")
    return std::min(text.find_first_of("\r\n", start), text.size());
  if (text.substr(start, 2) != "/*") return start;
  const size_t close = text.find("*/", start + 2);
  return close == kNowhere ? start : close + 2;
}

// Strict JSON in which everything keeps its position: the extras become spaces.
std::string Strict(std::string_view original, size_t* deepest = nullptr) {
  std::string text(original);
  if (text.starts_with("\xEF\xBB\xBF")) text.replace(0, 3, 3, ' ');
  size_t depth = 0;
  size_t comma = kNowhere;  // Just passed, after a value.
  bool just_opened = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    if (const size_t end = c == '/' ? CommentEnd(text, i) : i; end > i) {
      text.replace(i, end - i, end - i, ' ');
      continue;
    }
    if (c == '"') i = StringEnd(text, i) - 1;
    if (c == '{' || c == '[') ++depth;
    if (deepest != nullptr) *deepest = std::max(*deepest, depth);
    if (c == '}' || c == ']') {
      if (depth > 0) --depth;
      if (comma != kNowhere) text[comma] = ' ';
    }
    comma = c == ',' && !just_opened ? i : kNowhere;
    just_opened = c == '{' || c == '[';
  }
  return text;
}

size_t ValueEnd(std::string_view strict, size_t start) {
  if (strict[start] == '"') return StringEnd(strict, start);
  if (strict[start] != '{' && strict[start] != '[')
    return strict.find_first_of(",]} \t\r\n", start);
  size_t depth = 0;
  for (size_t i = start;; ++i) {
    if (strict[i] == '"') i = StringEnd(strict, i) - 1;
    if (strict[i] == '{' || strict[i] == '[') ++depth;
    if ((strict[i] == '}' || strict[i] == ']') && --depth == 0) return i + 1;
  }
}

// A member of an object or an item of a list, by its positions.
struct Child {
  size_t start = 0;
  size_t value = 0;
  size_t end = 0;
};

class Editor {
 public:
  explicit Editor(std::string& text) : text_(text), strict_(Strict(text)) {
    if (Trim(strict_).empty()) {
      text_ += Trim(text_).empty() || text_.ends_with('\n') ? "{}\n" : "\n{}\n";
      strict_ = Strict(text_);
    }
    root_ = strict_.find('{');
    const std::vector<Child> members = Children(root_);
    if (!members.empty()) unit_ = StartsLine(members[0].start) ? IndentAt(members[0].start) : "";
  }

  void Set(const KeyPath& path, const nlohmann::json& value) {
    size_t object = root_;
    for (size_t depth = 0; depth < path.size(); ++depth) {
      if (strict_[object] != '{') throw UserError("'" + path[depth - 1] + "' is not an object");
      const std::vector<Child> members = Children(object);
      const auto found = IndexOf(members, path[depth]);
      if (!found) {
        nlohmann::json nested = value;
        for (size_t i = path.size() - 1; i > depth; --i) nested = {{path[i], std::move(nested)}};
        return Insert(object, nlohmann::json(path[depth]).dump() + ": ", nested);
      }
      object = members[*found].value;
    }
    text_.replace(object, ValueEnd(strict_, object) - object, Format(value, IndentAt(object)));
  }

  void Append(const KeyPath& path, const nlohmann::json& item) {
    const size_t list = Find(path);
    if (list == kNowhere) return Set(path, nlohmann::json::array({item}));
    if (strict_[list] != '[') throw UserError("'" + path.back() + "' is not a list");
    Insert(list, "", item);
  }

  void RemoveMember(const KeyPath& path) {
    const size_t object = Find({path.begin(), path.end() - 1});
    if (object == kNowhere || strict_[object] != '{') return;
    if (const auto index = IndexOf(Children(object), path.back())) Remove(object, *index);
  }

  void RemoveItem(const KeyPath& path, size_t index) { Remove(Find(path), index); }

 private:
  size_t Skip(size_t position) const { return strict_.find_first_not_of(" \t\r\n,:", position); }

  std::vector<Child> Children(size_t container) const {
    std::vector<Child> children;
    for (size_t i = Skip(container + 1); strict_[i] != '}' && strict_[i] != ']';) {
      const size_t value = strict_[container] == '{' ? Skip(StringEnd(strict_, i)) : i;
      children.push_back({i, value, ValueEnd(strict_, value)});
      i = Skip(children.back().end);
    }
    return children;
  }

  // As in parsers, the last of two equal keys counts.
  std::optional<size_t> IndexOf(const std::vector<Child>& members, const std::string& key) const {
    for (size_t i = members.size(); i-- > 0;) {
      const size_t start = members[i].start;
      if (nlohmann::json::parse(strict_.substr(start, StringEnd(strict_, start) - start)) == key) {
        return i;
      }
    }
    return std::nullopt;
  }

  size_t Find(const KeyPath& path) const {
    size_t position = root_;
    for (const std::string& key : path) {
      if (strict_[position] != '{') return kNowhere;
      const std::vector<Child> members = Children(position);
      const auto index = IndexOf(members, key);
      if (!index) return kNowhere;
      position = members[*index].value;
    }
    return position;
  }

  size_t LineStart(size_t position) const { return text_.rfind('\n', position) + 1; }
  bool StartsLine(size_t position) const {
    return LineStart(position) + IndentAt(position).size() == position;
  }
  std::string IndentAt(size_t position) const {
    const size_t start = LineStart(position);
    return text_.substr(start, text_.find_first_not_of(" \t", start) - start);
  }

  // Nothing in a file that is all on one line.
  std::string Break(const std::string& indent) const {
    if (unit_.empty()) return "";
    return (text_.find("\r\n") == kNowhere ? "\n" : "\r\n") + indent;
  }

  std::string Format(const nlohmann::json& value, const std::string& indent) const {
    if (unit_.empty()) return value.dump();
    const std::string lines = value.dump(static_cast<int>(unit_.size()), unit_[0]);
    const std::string line_break = Break(indent);
    std::string formatted;
    for (const std::string_view line : Split(lines, '\n')) {
      formatted.append(formatted.empty() ? "" : line_break).append(line);
    }
    return formatted;
  }

  // The comma that follows `child`, even a trailing one.
  size_t CommaAfter(const Child& child) const {
    size_t next = text_.find_first_not_of(kSpace, child.end);
    while (CommentEnd(text_, next) > next) {
      next = text_.find_first_not_of(kSpace, CommentEnd(text_, next));
    }
    return text_[next] == ',' ? next : kNowhere;
  }

  // Goes after the comments that end the container, which belong to what they follow.
  void Insert(size_t container, const std::string& label, const nlohmann::json& value) {
    const std::vector<Child> children = Children(container);
    const size_t close = ValueEnd(strict_, container) - 1;
    const size_t position = text_.find_last_not_of(kSpace, close - 1) + 1;
    const bool spans_lines = text_.find_first_of("\r\n", position) < close;
    const std::string outer = IndentAt(container);
    const std::string indent = outer + unit_;
    std::string added = Break(indent);
    if (added.empty() && spans_lines) added = "\n";
    added += label + Format(value, indent);
    if (children.empty() && !spans_lines) added += Break(outer);
    const bool needs_comma = !children.empty() && CommaAfter(children.back()) == kNowhere;
    text_.insert(position, children.empty() || needs_comma ? added : added + ",");
    if (needs_comma) text_.insert(children.back().end, ",");
  }

  void Remove(size_t container, size_t index) {
    const std::vector<Child> children = Children(container);
    const Child& child = children.at(index);
    const size_t own_comma = CommaAfter(child);
    const size_t earlier_comma = index > 0 ? CommaAfter(children[index - 1]) : kNowhere;
    if (own_comma != kNowhere) text_.erase(own_comma, 1);

    // The line break before it goes too, unless that ends a comment and more follows on this line.
    size_t start = text_.find_last_not_of(kSpace, child.start - 1) + 1;
    const char following = text_[text_.find_first_not_of(" \t", child.end)];
    if (text_[start - 1] != strict_[start - 1] && following != '\r' && following != '\n') {
      start = child.start;
    }
    text_.erase(start, child.end - start);
    if (own_comma == kNowhere && earlier_comma != kNowhere) text_.erase(earlier_comma, 1);

    const size_t next = text_.find_first_not_of(kSpace, container + 1);
    if (text_[next] == '}' || text_[next] == ']') text_.erase(container + 1, next - container - 1);
  }

  std::string& text_;
  std::string strict_;
  size_t root_ = 0;
  std::string unit_ = "  ";  // One level of indentation.
};

}  // namespace
}  // namespace json_text

nlohmann::json ParseJsonSettings(std::string_view text, std::string_view file) {
  const auto fault = [&](const std::string& what) { return UserError(std::string(file) + what); };
  size_t depth = 0;
  const std::string strict = json_text::Strict(text, &depth);
  if (Trim(strict).empty()) return nlohmann::json::object();
  if (depth > kMaxSettingsDepth) {
    throw fault(": nested deeper than the limit of " + std::to_string(kMaxSettingsDepth));
  }
  try {
    nlohmann::json settings = nlohmann::json::parse(strict);
    if (!settings.is_object()) throw fault(": not a JSON object; write {} for no settings");
    return settings;
  } catch (const nlohmann::json::parse_error& error) {
    const auto line = std::ranges::count(text.substr(0, error.byte - 1), '\n') + 1;
    throw fault(":" + std::to_string(line) + ": not valid JSON in UTF-8; mend it and try again");
  } catch (const nlohmann::json::out_of_range&) {
    throw fault(": a number is out of range");
  }
}

const nlohmann::json& MemberAt(const nlohmann::json& root, const KeyPath& path) {
  static const nlohmann::json kNull;
  const nlohmann::json* value = &root;
  for (const std::string& key : path) {
    const auto found = value->find(key);
    if (found == value->end()) return kNull;
    value = &*found;
  }
  return *value;
}

void SetJsonMember(std::string& text, const KeyPath& path, const nlohmann::json& value) {
  json_text::Editor(text).Set(path, value);
}

void AppendJsonItem(std::string& text, const KeyPath& list, const nlohmann::json& item) {
  json_text::Editor(text).Append(list, item);
}

void RemoveJsonMember(std::string& text, const KeyPath& path) {
  json_text::Editor(text).RemoveMember(path);
}

void RemoveJsonItem(std::string& text, const KeyPath& list, size_t index) {
  json_text::Editor(text).RemoveItem(list, index);
}

}  // namespace agentjail
