#pragma once

#include <string>

#include "daemon/config/signed_policy.h"

namespace agentjail {

// Fetches `url` with the server's roots and proxy, verifying its certificate. Follows no redirect.
// Blocks for a few seconds at most, name look-up aside. Throws UserError with the cause.
std::string HttpsGet(const std::string& url, const PolicyServer& server);

}  // namespace agentjail
