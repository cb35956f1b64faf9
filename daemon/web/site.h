#pragma once

#include <cstdint>
#include <string>

#include "daemon/daemon.h"
#include "daemon/network/page_port.h"
#include "daemon/web/access.h"
#include "daemon/web/api.h"
#include "daemon/web/http_server.h"

namespace agentjail::web {

// All that exists while the page is served.
class Site {
 public:
  Site(Daemon& daemon, uint16_t port);
  ~Site();

  // Returns a link that works once, and writes `link_file()` to lead there.
  std::string MakeLink();
  const std::string& link_file() const { return link_file_; }

  bool IsInUse();
  HttpServer& server() { return server_; }

 private:
  Answer Respond(const Head& request);
  Answer RespondToApi(const Head& request);

  const std::string link_file_;
  Access access_;
  Api api_;
  HttpServer server_;  // After what its threads use.
  net::PagePort closed_to_sandboxes_;
};

}  // namespace agentjail::web
