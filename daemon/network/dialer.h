#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>  // Boost.Asio 1.74 to 1.81 use std::exchange without including it.

namespace agentjail {

struct Destination {
  std::string host;  // A checked, lower-case name, or an address.
  uint16_t port = 0;

  // The base URL that the user had set: it needs no place on the allowlist, and may be local.
  bool chosen_by_user = false;
};

// The policy refuses the destination. what() has the reason and the remedy.
class DialRefused : public std::runtime_error {
 public:
  DialRefused(std::string rule, const std::string& reason)
      : std::runtime_error(reason), rule_(std::move(rule)) {}
  const std::string& rule() const { return rule_; }

 private:
  std::string rule_;
};

// The upstream proxy gave no connection. what() says why, without the proxy's credentials.
class ProxyFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One sandbox's only way out. Use it on the network thread.
class Dialer {
 public:
  virtual ~Dialer() = default;

  // Decides, resolves once, checks the address and connects to it, through the upstream proxy if
  // there is one. Throws DialRefused or ProxyFailed, having recorded it, or the network's error.
  virtual boost::asio::awaitable<boost::asio::ip::tcp::socket> Dial(Destination destination) = 0;
};

}  // namespace agentjail
