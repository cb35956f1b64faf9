#pragma once

#include <yaml-cpp/yaml.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "policy/rules/rule.h"

namespace agentjail::rules {

// A value in a pack. Each accessor throws UserError, with the position, for the wrong shape.
class PackNode {
 public:
  static PackNode Load(const PackText& pack, bool built_in);

  explicit operator bool() const { return node_.IsDefined() && !node_.IsNull(); }
  bool is_map() const { return node_.IsMap(); }
  bool is_list() const { return node_.IsSequence(); }
  PackNode operator[](const char* key) const;
  PackNode Required(const char* key) const;
  void AllowKeys(std::string_view keys) const;

  std::string Text() const;             // "" if absent.
  bool Flag() const;                    // False if absent.
  std::vector<PackNode> Items() const;  // A lone value counts as a list of one.
  std::vector<std::string> Words() const;
  std::vector<std::pair<PackNode, PackNode>> Entries() const;

  // The index of `word` among the space-separated `choices`.
  size_t Choose(std::string_view word, std::string_view choices) const;
  CommandPattern Pattern(std::string_view text) const;

  std::string Position() const;
  [[noreturn]] void Fail(const std::string& problem) const;

 private:
  PackNode(const YAML::Node& node, const std::string& file, YAML::Mark mark)
      : node_(node), file_(&file), mark_(*this ? node.Mark() : mark) {}

  YAML::Node node_;
  const std::string* file_;
  YAML::Mark mark_;
};

void ReadPrograms(const PackNode& node, bool built_in, Programs& programs);

}  // namespace agentjail::rules
