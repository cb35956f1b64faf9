#pragma once

#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/http/exchange.h"
#include "daemon/http/relay/stream.h"

namespace agentjail {

using Tasks = std::vector<boost::asio::awaitable<void>>;

// A client in the sandbox, the server that it reaches, and the coroutines between them.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(boost::asio::ip::tcp::socket socket);

  // Waits for Notify. Throws once the connection is closed.
  boost::asio::awaitable<void> Changed();
  void Notify();

  // Returns when all have. The first to throw resets the connection, and its error is thrown on.
  boost::asio::awaitable<void> RunAll(Tasks tasks);

  // Runs work that blocks on a thread of its own, which may outlive the connection.
  boost::asio::awaitable<void> RunOffThread(std::function<void()> work);

  // Returns when either side has sent something or ended.
  boost::asio::awaitable<void> AwaitEitherSide();

  // Passes bytes on unread, in one direction or both, until they end.
  boost::asio::awaitable<void> Copy(Stream& from, Stream& to);
  boost::asio::awaitable<void> CopyBothWays();

  // Ends our output and discards the client's for a while: a close with unread input would reset
  // the connection before the client has read our answer.
  boost::asio::awaitable<void> Dismiss();

  void Close();
  void Reset();
  bool closed() const { return closed_; }

  Stream client;
  std::optional<Stream> server;
  Route route;

 private:
  struct BlockingWork;

  boost::asio::steady_timer changed_;
  bool closed_ = false;
};

// Fills in Connection::server, or else Route::failure.
using Connect = std::function<boost::asio::awaitable<void>()>;

// Both serve the connection to its end. RelayHttp1 calls `connect` if it needs a server.
boost::asio::awaitable<void> RelayHttp1(Connection& connection, Traffic& traffic, Connect connect);
boost::asio::awaitable<void> RelayHttp2(Connection& connection, Traffic& traffic);

}  // namespace agentjail
