#pragma once

#include <string>

#include "daemon/outside/caller.h"

namespace agentjail::outside {

// Answers with the clipboard's image of that type or, for an empty `type`, with the image types on
// offer, one a line. Nothing else of the clipboard passes. Throws UserError.
void ReadClipboard(Caller& caller, const std::string& type);

}  // namespace agentjail::outside
