#include "policy/config/shape.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace agentjail {
namespace {

using Type = Shape::Type;
constexpr size_t kMaxTextBytes = 4096;
constexpr size_t kMaxListedNames = 20;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

std::string ConformBool(const std::string& text) {
  const std::string word = ToLower(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return "true";
  if (word == "false" || word == "no" || word == "off" || word == "0") return "false";
  throw UserError("'" + text + "' is not a boolean; write true or false");
}

std::string ConformChoice(const std::string& text, const Shape& shape) {
  std::string word = ToLower(text);
  if (std::ranges::count(shape.words, word) > 0) return word;
  throw UserError("'" + text + "' is not a choice; write one of " + Join(shape.words, ", "));
}

std::string ConformNumber(const std::string& text, const Shape& shape) {
  const bool whole = shape.type == Type::kInteger;
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const bool digits = text.find_first_not_of(whole ? "0123456789" : "0123456789.") == text.npos;
  if (text.empty() || !digits || *end != '\0' || number < shape.minimum || number > shape.maximum) {
    throw UserError("'" + text + "' will not do; write a " + (whole ? "whole " : "") +
                    "number from " + std::to_string(shape.minimum) + " to " +
                    std::to_string(shape.maximum));
  }
  return whole ? std::to_string(static_cast<int>(number)) : text;
}

void CheckText(const std::string& text, const Shape& shape) {
  if (!shape.any_length && text.size() > kMaxTextBytes)
    throw UserError("longer than the limit of 4096 bytes; shorten it");
  if (ToValidUtf8(text) != text) throw UserError("this is not UTF-8; save the file as UTF-8");
  const auto control = [&](unsigned char c) {
    return c == '\n' ? !shape.many_lines : c < ' ' || c == 0x7F;
  };
  if (std::ranges::any_of(text, control)) {
    throw UserError("this holds a line break or a control character; write it on one line");
  }
  if (text.starts_with("\u201C") || text.starts_with("\u2018")) {
    throw UserError("these are typographic quotes; type straight ones");
  }
}

std::string ConformScalar(const std::string& text, const Shape& shape) {
  CheckText(text, shape);
  if (shape.type == Type::kText) return shape.normalize ? shape.normalize(text) : text;
  const std::string word(Trim(text));
  if (shape.type == Type::kBool) return ConformBool(word);
  return shape.type == Type::kChoice ? ConformChoice(word, shape) : ConformNumber(word, shape);
}

Value Emptied(const Value& value, Value::Kind kind) {
  return {.kind = kind, .line = value.line, .column = value.column};
}

// The list that was probably meant. Only a command is a required list, and spaces part its words.
std::string ExampleList(const Value& value, const Shape& shape) {
  if (value.kind != Value::Kind::kScalar || !shape.words.empty() || value.text.size() > 200) {
    return shape.required ? "[program, argument]" : "[a, b]";
  }
  std::vector<std::string> items;
  for (std::string_view piece : Split(value.text, shape.required ? ' ' : ',')) {
    piece = Trim(piece);
    // `-item`, for `- item`.
    if (!shape.required && piece.starts_with('-') && !piece.starts_with("--"))
      piece.remove_prefix(1);
    if (!piece.empty()) items.push_back(ToYaml(std::string(piece)));
  }
  return "[" + Join(items, ", ") + "]";
}

Value ConformList(const Value& value, const Shape& shape, const std::string& key,
                  const std::string& file) {
  Value list = Emptied(value, Value::Kind::kList);
  if (value.kind == Value::Kind::kScalar &&
      std::ranges::count(shape.words, ToLower(value.text)) > 0) {
    list.items.push_back(value);
    list.items.back().text = ToLower(value.text);
    return list;
  }
  if (value.kind != Value::Kind::kList) {
    const std::string example = ExampleList(value, shape);
    const std::string words = shape.words.empty() ? "" : Join(shape.words, ", ") + " or ";
    Reject(file, value,
           key + " takes a list; write " + words + example + ", or one `- item` a line");
  }
  for (const Value& item : value.items) {
    if (item.kind != Value::Kind::kNull)
      list.items.push_back(Conform(item, shape.children[0], key, file));
  }
  if (shape.required && list.items.empty()) Reject(file, value, key + " is empty; fill it in");
  return list;
}

const Shape& FieldShape(const Shape& record, const Value& name, const std::string& key,
                        const std::string& file) {
  std::vector<std::string> known;
  for (const Shape& field : record.children) {
    if (field.field == name.text) return field;
    known.push_back(field.field);
  }
  Reject(file, name,
         "unknown key '" + name.text + "' in " + key + "; " + Suggest(name.text, known));
}

Value ConformMap(const Value& value, const Shape& shape, const std::string& key,
                 const std::string& file) {
  if (value.kind != Value::Kind::kMap)
    Reject(file, value, key + " takes a map; write `name: value` lines");
  const bool record = shape.type == Type::kRecord;
  Value map = Emptied(value, Value::Kind::kMap);
  for (size_t i = 0; i < value.keys.size(); ++i) {
    const Value& name = value.keys[i];
    const Shape& child = record ? FieldShape(shape, name, key, file) : shape.children[0];
    if (value.items[i].kind == Value::Kind::kNull) continue;
    map.keys.push_back(Conform(name, {}, key, file));
    map.items.push_back(Conform(value.items[i], child, key + "." + name.text, file));
  }
  for (const Shape& field : shape.children) {
    if (record && field.required && map.Find(field.field) == nullptr) {
      Reject(file, value, "this item of " + key + " has no '" + field.field + "'; add it");
    }
  }
  return map;
}

}  // namespace

Value Conform(const Value& value, const Shape& shape, const std::string& key,
              const std::string& file) {
  if (shape.type == Type::kList) return ConformList(value, shape, key, file);
  if (shape.type == Type::kMap || shape.type == Type::kRecord) {
    return ConformMap(value, shape, key, file);
  }
  if (value.kind != Value::Kind::kScalar) {
    const std::string remedy = shape.words.empty() ? "put it in quotes if it holds ': ' or brackets"
                                                   : "write one of " + Join(shape.words, ", ");
    Reject(file, value, key + " takes a single value here; " + remedy);
  }
  Value scalar = Emptied(value, Value::Kind::kScalar);
  try {
    scalar.text = ConformScalar(value.text, shape);
  } catch (const UserError& error) {
    Reject(file, value, key + ": " + error.what());
  }
  return scalar;
}

std::string Suggest(std::string_view word, std::span<const std::string> known) {
  const std::string wanted = ToLower(word.substr(0, 100));
  const std::string* closest = nullptr;
  size_t least = wanted.size() / 3 + 2;
  for (const std::string& name : known) {
    const size_t distance = EditDistance(wanted, ToLower(name));
    if (distance >= least) continue;
    least = distance;
    closest = &name;
  }
  if (closest != nullptr) return "did you mean '" + *closest + "'?";
  const bool cut = known.size() > kMaxListedNames;
  return "write one of " + Join(cut ? known.first(kMaxListedNames) : known, ", ") +
         (cut ? ", ..." : "");
}

}  // namespace agentjail
