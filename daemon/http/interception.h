#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/http/exchange.h"
#include "daemon/http/tls/roots.h"

namespace agentjail {

class Interceptor;

inline constexpr char kGatewayListener[] = "http-gateway";
inline constexpr char kBrowserListener[] = "http-browser";

// What a launch settled for one sandbox's HTTP.
struct Interception {
  std::string seed;
  std::optional<Gateway> gateway;
  std::vector<Credential> credentials;
  std::shared_ptr<const Roots> roots;  // Null if the launch foresaw no TLS of ours.
  bool trusted = false;                // The sandbox was given our certificate authority.
};

// `host` and `audit` last as long as the daemon.
std::shared_ptr<Interceptor> MakeInterceptor(Interception interception, const Host& host,
                                             AuditSink& audit);

}  // namespace agentjail
