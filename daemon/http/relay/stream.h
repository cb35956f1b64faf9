#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/http/tls/openssl.h"

namespace agentjail {

class Authority;

// One buffered TCP connection, plain or TLS. One coroutine may read while others write. Failures
// throw std::system_error or TlsError.
//
// It drives OpenSSL itself: Asio's TLS stream cannot half-close, and makes a system call a record.
class Stream {
 public:
  explicit Stream(boost::asio::ip::tcp::socket socket);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  boost::asio::any_io_executor executor() { return socket_.get_executor(); }

  std::string_view received() const { return {input_.get() + start_, end_ - start_}; }
  void Consume(size_t count) { start_ += count; }

  // Adds to received(). False at the end of input.
  boost::asio::awaitable<bool> Receive();

  // The same, unless something is there already.
  boost::asio::awaitable<bool> AwaitInput();

  // Adds what has arrived, without waiting. Returns whether input grew or ended.
  bool Poll();
  void WhenReadable(std::function<void()> notify);
  void CancelWaits();

  void Queue(std::string_view data);
  boost::asio::awaitable<void> Flush();

  // Flushes, then ends our direction in the way that `source` ended: a TLS stream that was cut
  // short must not come out looking whole.
  boost::asio::awaitable<void> EndOutput(const Stream* source = nullptr);

  // Both end every wait. The peer sees Reset as a reset.
  void Close();
  void Reset();

  // As a server: reads the ClientHello and returns the protocols that it offers. Then either
  // accept, or abandon TLS, which leaves the bytes so far in received().
  boost::asio::awaitable<std::vector<std::string>> ReadClientHello();
  boost::asio::awaitable<void> AcceptTls(Authority& authority, std::string host,
                                         std::string protocol);
  void AbandonTls();

  // As a client: verifies the server as `host`, and returns the protocol that it chose.
  boost::asio::awaitable<std::string> ConnectTls(SSL_CTX* context, std::string host,
                                                 std::vector<std::string> protocols);

 private:
  struct Callbacks;

  void StartTls(SSL_CTX* context);
  boost::asio::awaitable<void> Handshake();
  size_t ReadSocket(char* data, size_t size);
  size_t ReadDecrypted(char* data, size_t size);
  void MakeRoom();
  void ThrowIfFailed() const;

  boost::asio::ip::tcp::socket socket_;
  OpenSsl<SSL> tls_;

  std::unique_ptr<char[]> input_;
  size_t capacity_ = 0;
  size_t start_ = 0;
  size_t end_ = 0;
  bool socket_ended_ = false;
  bool tls_ended_ = false;
  int read_error_ = 0;
  std::string tls_error_;

  std::string output_;
  size_t sent_ = 0;

  bool awaiting_hello_ = false;
  std::string hello_;
  std::vector<std::string> offered_;
  std::string chosen_;
};

}  // namespace agentjail
