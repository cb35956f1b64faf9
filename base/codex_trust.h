#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "base/text.h"

namespace agentjail {

// Codex silently skips a hook until this hash of it is recorded as trusted. `group` holds one hook.
inline std::string CodexTrustHash(std::string_view event, nlohmann::json group) {
  group["event_name"] = event;
  group["hooks"][0]["async"] = false;
  return "sha256:" + ToHex(Sha256Digest(group.dump()));
}

}  // namespace agentjail
