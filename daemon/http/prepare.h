#pragma once

#include <memory>

#include "daemon/sandbox/companion.h"

namespace agentjail {

class Interceptor;

// Adds to the spec the gateway, the browser, the credentials' placeholders and the certificates to
// trust. Returns what serves them, or null for a launch without a network of its own. Throws
// UserError for a base URL, CA file or binding that cannot be used.
std::shared_ptr<Interceptor> PrepareHttp(Preparation& preparation);

}  // namespace agentjail
