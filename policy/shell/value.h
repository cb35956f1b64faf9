#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail::shell {

// These stand in a value for text that only running the script would tell.
constexpr char kUnknown = '\x01';
constexpr char kUnset = '\x02';  // A variable that the script does not set: it may be empty.

inline bool IsKnown(std::string_view text) {
  return text.find(kUnknown) == std::string_view::npos &&
         text.find(kUnset) == std::string_view::npos;
}

// Where some of a value came from.
enum Origin : unsigned {
  kDownload = 1,
  kEnvironment = 2,
  kSecretFile = 4,
  kSecretVariable = 8,
  kDecoded = 16,
  kOwnProcess = 32,  // A search for agentjail's processes.
};

// A word, a variable, or what flows through a pipe. Globs stay as they are written.
struct Value {
  std::string text;
  unsigned origins = 0;

  static Value Unknown(unsigned origins = 0) { return {std::string(1, kUnknown), origins}; }

  Value& operator+=(const Value& more) {
    text += more.text;
    origins |= more.origins;
    return *this;
  }
};

using Values = std::vector<Value>;

// The non-empty pieces between `separators`.
Values SplitValue(const Value& value, std::string_view separators);

}  // namespace agentjail::shell
