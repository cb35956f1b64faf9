#pragma once

#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace agentjail::hook {

inline constexpr size_t kMaxPayloadBytes = size_t{32} << 20;
inline constexpr size_t kMaxPayloadDepth = 200;
inline constexpr size_t kMaxPayloadValues = 1000000;

// A part of a parsed document. A missing member is a Json too, so look-ups chain.
class Json {
 public:
  Json() = default;

  // Invalid UTF-8 and lone surrogates become U+FFFD. Throws UserError if `text` is not JSON, or is
  // past a limit.
  static Json Parse(std::string_view text);

  // Wraps plain text.
  static Json FromText(std::string text);

  Json operator[](std::string_view key) const;
  explicit operator bool() const { return value_ != nullptr; }
  bool is_object() const;
  bool is_text() const;

  // Empty unless this is a string.
  std::string_view text() const;

  // This string, or every string beneath this value.
  std::vector<std::string_view> Texts() const;

  // As JSON, with each string cut to `longest_text` bytes.
  std::string Abridged(size_t longest_text) const;

 private:
  explicit Json(std::shared_ptr<const nlohmann::json> value) : value_(std::move(value)) {}

  std::shared_ptr<const nlohmann::json> value_;
};

// A JSON object whose values are all strings.
std::string JsonObject(
    std::initializer_list<std::pair<std::string_view, std::string_view>> members);

}  // namespace agentjail::hook
