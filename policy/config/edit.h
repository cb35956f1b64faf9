#pragma once

#include <string>
#include <string_view>

namespace agentjail {

struct Edit {
  enum class Operation { kSet, kAdd, kRemove };
  Operation operation;
  std::string key;    // Dotted.
  std::string value;  // A scalar or one item, in its usual spelling.
};

// Returns the file `bytes` with that one change, or as it was if it says so already. Comments,
// order, indentation, encoding and line ends stay. Throws UserError rather than change anything
// else; `name` is the file's, for messages.
std::string ApplyEdit(std::string_view bytes, const Edit& edit, const std::string& name);

// What `policy init` writes.
std::string_view StarterPolicy(bool for_project);

}  // namespace agentjail
