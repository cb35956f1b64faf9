#include "daemon/web/access.h"

#include <algorithm>

#include "base/digest.h"
#include "base/files.h"
#include "base/text.h"

namespace agentjail::web {

std::string Access::Issue(Grant grant) {
  std::string secret = ToHex(RandomBytes(24));
  grants_[Sha256Digest(secret)] = grant;
  return secret;
}

void Access::Expire(TimePoint now) {
  std::erase_if(grants_, [&](const auto& grant) { return grant.second.expires <= now; });
}

std::string Access::IssueTicket(TimePoint now) {
  const std::lock_guard lock(mutex_);
  return Issue({.expires = now + kTicketLife});
}

std::optional<std::string> Access::Redeem(std::string_view secret, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Expire(now);
  if (grants_.erase(Sha256Digest(secret)) == 0) return std::nullopt;
  return Issue({.is_token = true, .expires = now + kTokenIdleLife});
}

bool Access::Admit(std::string_view token, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Expire(now);
  const auto found = grants_.find(Sha256Digest(token));
  if (found == grants_.end() || !found->second.is_token) return false;
  found->second.expires = now + kTokenIdleLife;
  return true;
}

void Access::Park(std::string_view token, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const auto found = grants_.find(Sha256Digest(token));
  if (found != grants_.end()) found->second = {.expires = now + kReloadGrace};
}

bool Access::AnyoneHasAccess(TimePoint now) {
  const std::lock_guard lock(mutex_);
  Expire(now);
  return !grants_.empty();
}

std::optional<std::string> ForeignRequest(const Head& request, uint16_t port) {
  const auto count = [&](std::string_view name) {
    return std::ranges::count_if(request.headers,
                                 [&](const Header& each) { return each.Is(name); });
  };
  const std::string suffix = port == 80 ? "" : ":" + std::to_string(port);
  const std::string host = ToLower(FindHeader(request.headers, "host"));
  if (count("host") != 1 || (host != "127.0.0.1" + suffix && host != "localhost" + suffix)) {
    return "this page is served only as http://127.0.0.1" + suffix;
  }
  const bool needs_origin = request.method != "GET" || count("origin") > 0;
  const bool own_origin =
      count("origin") == 1 && FindHeader(request.headers, "origin") == "http://" + host;
  // A link from anywhere may lead to the page, which holds no data.
  const std::string_view site = FindHeader(request.headers, "sec-fetch-site");
  const bool own_site = site.empty() || site == "same-origin" || PathOf(request.target) == "/";
  if ((needs_origin && !own_origin) || !own_site) return "only the page itself may ask for this";
  return std::nullopt;
}

}  // namespace agentjail::web
