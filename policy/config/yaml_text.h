#pragma once

#include <string>

#include "policy/config/document.h"

namespace agentjail {

// The text of a YAML document, for small changes that leave the rest alone; yaml-cpp's emitter
// would drop the comments. Each Value must come from parsing this text, and a change moves what
// follows it. Odd layouts may come out wrong, so parse the result and compare.
class YamlText {
 public:
  explicit YamlText(std::string text);
  const std::string& str() const { return text_; }

  void AppendLines(const std::string& lines);

  // After the last line of the block map entry that starts with `key`.
  void InsertAfterBlock(const Value& key, const std::string& lines);
  size_t IndentBeneath(const Value& key) const;

  // `old` is a scalar, nothing, or an empty list.
  void ReplaceValue(const Value& key, const Value& old, const std::string& value, bool in_flow);
  void AppendToFlow(const Value& collection, const std::string& item);
  void RemoveFromFlow(const Value& item);
  void RemoveFromBlock(const Value& item);

 private:
  size_t LineStart(size_t at) const;
  size_t NextLine(size_t at) const;
  size_t SkipBlank(size_t at) const;
  size_t ScalarEnd(size_t start, bool in_flow) const;

  // Where the last thing before a flow collection's closing bracket ends.
  size_t FlowContentEnd(size_t open) const;

  std::string text_;  // Ends in a line end, unless it is empty.
};

}  // namespace agentjail
