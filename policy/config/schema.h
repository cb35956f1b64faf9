#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/config/shape.h"

namespace agentjail {

// One policy key. Reading, layering, editing, `policy show` and the JSON Schema all follow this.
struct Key {
  // Which way is stricter, and so how layers combine.
  enum class Role {
    kSwitch,     // The shape lists its values, strictest first.
    kMinimum,    // A larger number is stricter.
    kFixed,      // No value is stricter than another.
    kGrants,     // Each item opens something.
    kDenials,    // Each item closes something.
    kAllowlist,  // What is not listed is closed, so a list replaces the one before it.
  };
  enum Trait : unsigned {
    kNotEnforced = 1,   // Loads with a warning.
    kNotInProject = 2,  // Holds for the whole daemon.
    kManagedOnly = 4,   // Any other file that sets it is in error.
    kOpenIfUnset = 8,   // An allowlist that allows everything until it is given.
    kEmptyCounts = 16,  // An empty list allows nothing, instead of keeping the default.
    kPatterns = 32,     // Items match many things, so a managed list is checked at each use.
    kManagedAdds = 64,  // A managed list grants its items, instead of limiting the user's.
  };

  std::string name;  // Dotted. A `*` stands for any one name.
  Role role;
  Shape shape;
  std::string fallback;  // The built-in value, as YAML; empty for none.
  std::string help;
  unsigned traits = 0;

  bool Has(Trait trait) const { return (traits & trait) != 0; }
};

// Another spelling of a key.
struct KeyAlias {
  std::string name;
  std::string key;
};

const std::vector<Key>& Keys();
const std::vector<KeyAlias>& KeyAliases();

// Also finds aliases. Null if there is no such key.
const Key* FindKey(std::string_view name);

}  // namespace agentjail
