#pragma once

#include <mutex>
#include <string>

#include "daemon/daemon.h"
#include "daemon/http/message.h"
#include "daemon/web/audit_index.h"
#include "daemon/web/parameters.h"

namespace agentjail::web {

// What the page asks for, as JSON; page/api.js has the types. It changes with the page, and is no
// interface for other programs. Safe to call from any thread.
class Api {
 public:
  explicit Api(Daemon& daemon) : daemon_(daemon) {}

  // `route` is the method and the path. The caller has checked who asks.
  Answer Call(const std::string& route, const Parameters& parameters);

 private:
  Daemon& daemon_;
  std::mutex index_mutex_;
  AuditIndex index_;
};

}  // namespace agentjail::web
