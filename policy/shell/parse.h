#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "policy/shell/syntax.h"

namespace agentjail::shell {

constexpr size_t kMaxScriptBytes = size_t{1} << 20;
constexpr int kMaxNesting = 64;
constexpr int kMaxCallDepth = 256;  // While it runs: functions, wrappers and shells count too.

// A script past a limit of size, nesting or work. The message names the limit.
class LimitExceeded : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Counts one level of nesting for as long as it lives.
class NestingGuard {
 public:
  explicit NestingGuard(int& depth, int limit = kMaxNesting) : depth_(depth) {
    if (depth_ >= limit) {
      throw LimitExceeded("it nests deeper than " + std::to_string(limit) + " levels");
    }
    ++depth_;
  }
  NestingGuard(const NestingGuard&) = delete;
  ~NestingGuard() { --depth_; }

 private:
  int& depth_;
};

struct Script {
  Command commands;   // After an error, those that came before it: bash may run them.
  std::string error;  // Empty for valid syntax.
};

// Throws LimitExceeded.
Script Parse(std::string_view text);

// The length of the variable name that starts `text`.
size_t NameLength(std::string_view text);

// Whether the word has the form NAME=, NAME+= or NAME[...]=.
bool IsAssignment(const Word& word);

// Replaces the backslash escapes of $'...', `echo -e` and printf.
std::string DecodeEscapes(std::string_view text);

}  // namespace agentjail::shell
