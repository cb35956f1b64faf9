#pragma once

#include <string>

#include "policy/config/settings.h"

namespace agentjail {

// A setting's whole value, with any password hidden.
std::string ToJson(const Setting& setting);

// The JSON Schema of a policy file, for editors.
std::string PolicyJsonSchema();

}  // namespace agentjail
