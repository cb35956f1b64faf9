#pragma once

#include <chrono>
#include <deque>
#include <string>
#include <string_view>

#include "daemon/audit/audit_sink.h"
#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

inline constexpr char kBrowserRule[] = "network/browser";

// Opens one sandbox's pages in the user's browser.
class Browser {
 public:
  // Returns why not, or "". Either way it is recorded.
  std::string Open(const Spec& spec, const Host& host, AuditSink& audit, std::string_view url);

 private:
  void Start(const Spec& spec, const Host& host, std::string_view url);

  std::deque<std::chrono::steady_clock::time_point> recent_;
};

}  // namespace agentjail
