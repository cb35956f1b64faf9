#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/config/document.h"

namespace agentjail {

// What a value may look like.
struct Shape {
  enum class Type { kBool, kChoice, kText, kInteger, kNumber, kList, kMap, kRecord };
  Type type = Type::kText;

  // A bool's or a choice's values, strictest first. For a list, words that may stand in its place.
  std::vector<std::string> words;

  // Returns a text's usual spelling, or throws UserError saying what to write.
  std::string (*normalize)(std::string_view) = nullptr;
  int minimum = 0;
  int maximum = 0;
  std::vector<Shape> children;  // The item of a list or map; the fields of a record.
  std::string field;            // Its name in a record.
  bool required = false;        // A field that must be there; a list that may not be empty.
  bool many_lines = false;
  bool any_length = false;

  bool is_collection() const { return type == Type::kList || type == Type::kMap; }
};

// Returns `value` in its usual spelling, less its empty parts. Throws UserError with the position
// in `file`; `key` names the value in the message.
Value Conform(const Value& value, const Shape& shape, const std::string& key,
              const std::string& file);

// "did you mean 'x'?" if one of `known` is close to `word`, else a list of them.
std::string Suggest(std::string_view word, std::span<const std::string> known);

}  // namespace agentjail
