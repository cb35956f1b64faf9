#pragma once

#include <cerrno>
#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace agentjail {

// A failure that the user can mend. The message is one line with the cause and the remedy.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] inline void ThrowErrno(std::string_view operation, std::string_view object = {}) {
  const int error = errno;  // Building the message may overwrite errno.
  std::string what(operation);
  if (!object.empty()) what.append(" ").append(object);
  throw std::system_error(error, std::generic_category(), what);
}

// Returns `result`, or throws if it is a failed system call's -1.
template <std::signed_integral T>
T Check(T result, std::string_view operation, std::string_view object = {}) {
  if (result == -1) ThrowErrno(operation, object);
  return result;
}

}  // namespace agentjail
