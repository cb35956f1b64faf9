#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/config/document.h"
#include "policy/config/policy.h"
#include "policy/config/schema.h"

namespace agentjail {

struct Assignment {
  const Key* key = nullptr;
  std::string instance;  // What stands for the key's `*`.
  Value value;           // In its usual spelling.

  std::string name() const;
};

// What one file, variable or flag says.
struct PolicyLayer {
  Layer layer = Layer::kUser;
  std::string name;
  bool trusted = false;  // Matters for a project's file only.
  std::vector<Assignment> assignments;
  std::vector<std::string> notices;

  // Null if the layer does not set that key.
  const Value* Find(std::string_view key) const;

  // Such as "~/.agentjail/policy.yaml:4".
  std::string SourceOf(const Value& value) const;
};

// All of these throw UserError, saying where the fault is and what to write.

// `bytes` is a file as it was saved.
PolicyLayer ParseLayer(std::string_view bytes, Layer layer, std::string name);

// One key set from outside a file. A list is written with commas, or as YAML in brackets.
PolicyLayer ParseSetting(std::string_view key, std::string_view text, Layer layer,
                         std::string name);

// Whether a variable of this name sets a key.
bool IsPolicyVariable(std::string_view name);
PolicyLayer ParseVariable(std::string_view name, std::string_view text);

const Key& RequireKey(std::string_view name);
std::string_view LayerName(Layer layer);

}  // namespace agentjail
