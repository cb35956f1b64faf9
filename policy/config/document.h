#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

inline constexpr size_t kMaxPolicyBytes = 1 << 20;
inline constexpr size_t kMaxPolicyDepth = 16;
inline constexpr size_t kMaxPolicyNodes = 50000;  // With every alias expanded.

// A YAML value and where it was written.
struct Value {
  enum class Kind { kNull, kScalar, kList, kMap };
  Kind kind = Kind::kNull;
  std::string text;
  std::vector<Value> keys;  // Of a map, one for each item.
  std::vector<Value> items;
  bool flow = false;  // Written in brackets or braces.
  int line = 0;       // From 1; 0 if it is not from a file.
  int column = 0;
  size_t offset = 0;

  // Null unless this is a map that has `key`.
  const Value* Find(std::string_view key) const;
};

inline Value Scalar(std::string text) {
  return {.kind = Value::Kind::kScalar, .text = std::move(text)};
}

// `text` is decoded already, and `name` is the file's, for messages. Throws UserError.
Value ParseDocument(std::string_view text, const std::string& name);

// Throws UserError: "name:line:column: message".
[[noreturn]] void Reject(const std::string& name, const Value& where, const std::string& message);

// YAML on one line, which reads back as the same value.
std::string ToYaml(std::string_view scalar);
std::string ToYaml(const Value& value);

}  // namespace agentjail
