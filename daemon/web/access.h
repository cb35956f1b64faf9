#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/http/message.h"

namespace agentjail::web {

inline constexpr auto kTicketLife = std::chrono::minutes(5);
inline constexpr auto kTokenIdleLife = std::chrono::hours(1);
inline constexpr auto kReloadGrace = std::chrono::seconds(30);

// Who may use the page. A link holds a ticket, which buys one token and opens nothing else. The
// page sends its token in a header: a cookie would also go to every other port of 127.0.0.1, where
// a sandbox may publish a server. Safe to call from any thread.
class Access {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  std::string IssueTicket(TimePoint now);

  // Exchanges a ticket, or the token of a page that reloads, for a new token.
  std::optional<std::string> Redeem(std::string_view secret, TimePoint now);

  // Whether `token` is good. Each use prolongs it.
  bool Admit(std::string_view token, TimePoint now);

  // The page is going away. Its token becomes a ticket that lasts for a reload.
  void Park(std::string_view token, TimePoint now);

  bool AnyoneHasAccess(TimePoint now);

 private:
  struct Grant {
    bool is_token = false;
    TimePoint expires;
  };

  std::string Issue(Grant grant);
  void Expire(TimePoint now);

  std::mutex mutex_;
  std::map<std::string, Grant> grants_;  // By digest, so the time of a look-up tells nothing.
};

// Why a request cannot come from the page itself, or nothing. Host stops DNS rebinding.
std::optional<std::string> ForeignRequest(const Head& request, uint16_t port);

}  // namespace agentjail::web
