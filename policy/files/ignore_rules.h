#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

// The patterns of one file in the format of .gitignore. libgit2 reads such files only by itself,
// from a repository that it has opened.
class IgnoreRules {
 public:
  IgnoreRules() = default;
  explicit IgnoreRules(std::string_view text);

  // What the last matching pattern says of `path`, which is relative to the file's directory.
  std::optional<bool> Ignores(std::string_view path, bool is_directory) const;

 private:
  struct Pattern {
    std::vector<std::string> components;
    bool negated = false;
    bool directories_only = false;
  };

  std::vector<Pattern> patterns_;
};

}  // namespace agentjail
