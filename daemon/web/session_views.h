#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "daemon/daemon.h"

// Local sessions, as page/api.js describes them.
namespace agentjail::web {

nlohmann::json SessionsJson(Daemon& daemon);
nlohmann::json ChangesJson(Daemon& daemon, const std::string& session);

}  // namespace agentjail::web
