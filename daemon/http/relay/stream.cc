#include "daemon/http/relay/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstring>

#include "base/error.h"
#include "daemon/http/tls/authority.h"
#include "policy/network/address.h"

namespace agentjail {

using boost::asio::awaitable;
using boost::asio::use_awaitable;
using boost::asio::ip::tcp;

namespace {

constexpr size_t kReadSize = size_t{128} << 10;
constexpr size_t kLargestHello = size_t{256} << 10;

std::vector<std::string> SplitProtocols(std::string_view list) {
  std::vector<std::string> protocols;
  while (!list.empty()) {
    const size_t size = static_cast<unsigned char>(list[0]);
    protocols.emplace_back(list.substr(1, size));
    list.remove_prefix(std::min(list.size(), size + 1));
  }
  return protocols;
}

}  // namespace

// OpenSSL reads from the socket and writes to the queue. It only ever hears "try again": the
// stream itself knows whether input ended or failed.
struct Stream::Callbacks {
  static Stream& Of(BIO* bio) { return *static_cast<Stream*>(BIO_get_data(bio)); }
  static Stream& Of(SSL* session) { return Of(SSL_get_rbio(session)); }

  static int Read(BIO* bio, char* data, size_t size, size_t* count) {
    Stream& stream = Of(bio);
    BIO_clear_retry_flags(bio);
    *count = stream.ReadSocket(data, size);
    if (stream.awaiting_hello_) stream.hello_.append(data, *count);
    if (*count == 0) BIO_set_retry_read(bio);
    return *count > 0;
  }

  static int Write(BIO* bio, const char* data, size_t size, size_t* count) {
    Of(bio).output_.append(data, size);
    *count = size;
    return 1;
  }

  static long Control(BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH; }

  static int OnHello(SSL* session, int*, void*) {
    Stream& stream = Of(session);
    if (!stream.awaiting_hello_) return SSL_CLIENT_HELLO_SUCCESS;
    const unsigned char* list = nullptr;
    size_t size = 0;
    constexpr int kProtocols = TLSEXT_TYPE_application_layer_protocol_negotiation;
    if (SSL_client_hello_get0_ext(session, kProtocols, &list, &size) && size > 2) {
      stream.offered_ = SplitProtocols({reinterpret_cast<const char*>(list) + 2, size - 2});
    }
    return SSL_CLIENT_HELLO_RETRY;
  }

  static int Choose(SSL* session, const unsigned char** protocol, unsigned char* size,
                    const unsigned char*, unsigned, void*) {
    const std::string& chosen = Of(session).chosen_;
    *protocol = reinterpret_cast<const unsigned char*>(chosen.data());
    *size = chosen.size();
    return chosen.empty() ? SSL_TLSEXT_ERR_NOACK : SSL_TLSEXT_ERR_OK;
  }

  static BIO_METHOD* MakeMethod() {
    BIO_METHOD* method = CheckOpenSsl(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"), "set up TLS");
    BIO_meth_set_read_ex(method, Read);
    BIO_meth_set_write_ex(method, Write);
    BIO_meth_set_ctrl(method, Control);
    return method;
  }

  static SSL_CTX* MakeServerContext() {
    SSL_CTX* context = MakeTlsContext().release();
    SSL_CTX_set_client_hello_cb(context, OnHello, nullptr);
    SSL_CTX_set_alpn_select_cb(context, Choose, nullptr);
    // All sandboxes share this context, so none may resume a session.
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
  }
};

Stream::Stream(tcp::socket socket) : socket_(std::move(socket)) {
  boost::system::error_code ignored;
  socket_.set_option(tcp::no_delay(true), ignored);
}

size_t Stream::ReadSocket(char* data, size_t size) {
  if (socket_ended_ || read_error_ != 0) return 0;
  const ssize_t count = recv(socket_.native_handle(), data, size, MSG_DONTWAIT);
  if (count == 0) socket_ended_ = true;
  if (count < 0 && errno != EAGAIN && errno != EINTR) read_error_ = errno;
  return std::max<ssize_t>(count, 0);
}

size_t Stream::ReadDecrypted(char* data, size_t size) {
  size_t total = 0;
  ERR_clear_error();
  while (total < size && !tls_ended_ && tls_error_.empty()) {
    size_t count = 0;
    if (SSL_read_ex(tls_.get(), data + total, size - total, &count)) {
      total += count;
      continue;
    }
    const int error = SSL_get_error(tls_.get(), 0);
    if (error == SSL_ERROR_WANT_READ) break;
    if (error == SSL_ERROR_ZERO_RETURN) {
      tls_ended_ = true;
    } else {
      tls_error_ = TakeOpenSslError();
    }
  }
  return total;
}

void Stream::MakeRoom() {
  const std::string_view kept = received();
  if (capacity_ < kept.size() + kReadSize / 2) {
    capacity_ = kept.size() + kReadSize;
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    kept.copy(larger.get(), kept.size());
    input_ = std::move(larger);
  } else if (start_ > 0) {
    std::memmove(input_.get(), kept.data(), kept.size());
  }
  start_ = 0;
  end_ = kept.size();
}

void Stream::ThrowIfFailed() const {
  if (read_error_ != 0) throw std::system_error(read_error_, std::generic_category(), "receive");
  if (!tls_error_.empty()) throw TlsError(tls_error_);
}

bool Stream::Poll() {
  MakeRoom();
  char* room = input_.get() + end_;
  const size_t size = capacity_ - end_;
  const size_t count = tls_ ? ReadDecrypted(room, size) : ReadSocket(room, size);
  end_ += count;
  if (count > 0) return true;
  ThrowIfFailed();
  return socket_ended_ || tls_ended_;
}

awaitable<bool> Stream::Receive() {
  // A peer that is always ready must not keep the thread from every other connection.
  co_await boost::asio::post(socket_.get_executor(), use_awaitable);
  const size_t before = received().size();
  while (!Poll()) {
    co_await socket_.async_wait(tcp::socket::wait_read, use_awaitable);
  }
  co_return received().size() > before;
}

awaitable<bool> Stream::AwaitInput() {
  if (!received().empty()) co_return true;
  co_return co_await Receive();
}

void Stream::WhenReadable(std::function<void()> notify) {
  socket_.async_wait(tcp::socket::wait_read,
                     [notify = std::move(notify)](const boost::system::error_code& error) {
                       if (!error) notify();
                     });
}

void Stream::CancelWaits() {
  boost::system::error_code ignored;
  socket_.cancel(ignored);
}

void Stream::Queue(std::string_view data) {
  if (!tls_) {
    output_ += data;
  } else if (!data.empty()) {
    size_t count = 0;
    CheckOpenSsl(SSL_write_ex(tls_.get(), data.data(), data.size(), &count), "encrypt");
  }
}

awaitable<void> Stream::Flush() {
  while (sent_ < output_.size()) {
    const ssize_t count = send(socket_.native_handle(), output_.data() + sent_,
                               output_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      sent_ += count;
    } else if (errno == EAGAIN || errno == EINTR) {
      co_await socket_.async_wait(tcp::socket::wait_write, use_awaitable);
    } else {
      output_.clear();
      sent_ = 0;
      ThrowErrno("send");
    }
  }
  output_.clear();
  sent_ = 0;
}

awaitable<void> Stream::EndOutput(const Stream* source) {
  const bool cut_short = source && source->tls_ && !source->tls_ended_;
  if (tls_ && !cut_short && (SSL_get_shutdown(tls_.get()) & SSL_SENT_SHUTDOWN) == 0) {
    SSL_shutdown(tls_.get());
  }
  try {
    co_await Flush();
  } catch (const std::system_error&) {
    co_return;  // The peer has gone already.
  }
  shutdown(socket_.native_handle(), SHUT_WR);
}

void Stream::Close() {
  boost::system::error_code ignored;
  socket_.close(ignored);
}

void Stream::Reset() {
  // Asio's own option would be undone when it closes the socket.
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.native_handle(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  Close();
}

void Stream::StartTls(SSL_CTX* context) {
  static const BIO_METHOD* const method = Callbacks::MakeMethod();
  tls_.reset(CheckOpenSsl(SSL_new(context), "start TLS"));
  BIO* bio = CheckOpenSsl(BIO_new(method), "start TLS");
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(tls_.get(), bio, bio);
}

awaitable<void> Stream::Handshake() {
  for (;;) {
    ERR_clear_error();
    const int error = SSL_get_error(tls_.get(), SSL_do_handshake(tls_.get()));
    if (error == SSL_ERROR_WANT_CLIENT_HELLO_CB) co_return;
    if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ) {
      tls_error_ = TakeOpenSslError();
      const long verdict = SSL_get_verify_result(tls_.get());
      if (verdict != X509_V_OK)
        tls_error_ += std::string(": ") + X509_verify_cert_error_string(verdict);
    }
    if (hello_.size() > kLargestHello) tls_error_ = "the ClientHello is too large";
    co_await Flush();
    if (error == SSL_ERROR_NONE) co_return;
    if (tls_error_.empty() && socket_ended_) tls_error_ = "the peer closed during the handshake";
    ThrowIfFailed();
    co_await socket_.async_wait(tcp::socket::wait_read, use_awaitable);
  }
}

awaitable<std::vector<std::string>> Stream::ReadClientHello() {
  static SSL_CTX* const context = Callbacks::MakeServerContext();
  StartTls(context);
  SSL_set_accept_state(tls_.get());
  awaiting_hello_ = true;
  co_await Handshake();
  awaiting_hello_ = false;
  co_return offered_;
}

awaitable<void> Stream::AcceptTls(Authority& authority, std::string host, std::string protocol) {
  hello_ = std::string();
  chosen_ = std::move(protocol);
  authority.Certify(tls_.get(), host);
  co_await Handshake();
}

void Stream::AbandonTls() {
  tls_.reset();
  capacity_ = end_ = hello_.size();
  input_ = std::make_unique_for_overwrite<char[]>(capacity_);
  std::exchange(hello_, {}).copy(input_.get(), capacity_);
}

awaitable<std::string> Stream::ConnectTls(SSL_CTX* context, std::string host,
                                          std::vector<std::string> protocols) {
  StartTls(context);
  SSL* session = tls_.get();
  SSL_set_connect_state(session);
  if (Address::Parse(host)) {
    CheckOpenSsl(X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()), "name");
  } else {
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    CheckOpenSsl(SSL_set1_host(session, host.c_str()), "name the server");
    CheckOpenSsl(SSL_set_tlsext_host_name(session, host.c_str()), "name the server");
  }
  std::string list;
  for (const std::string& protocol : protocols)
    list += static_cast<char>(protocol.size()) + protocol;
  SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>(list.data()), list.size());
  co_await Handshake();

  const unsigned char* chosen = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(session, &chosen, &size);
  co_return std::string(chosen, chosen + size);
}

}  // namespace agentjail
