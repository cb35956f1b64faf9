#include "daemon/network/proxy_tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.h"
#include "base/path.h"
#include "daemon/network/sockets.h"

namespace agentjail::net {

struct SecuredSocket {
  Socket socket;
  std::shared_ptr<SSL> session;
};

namespace {

constexpr size_t kRecordBytes = 16384;

// Repeats an OpenSSL call until it succeeds. Returns 0 once the peer has finished.
Task<int> Complete(SecuredSocket& secured, const std::function<int(SSL*)>& call) {
  while (true) {
    ERR_clear_error();
    const int result = call(secured.session.get());
    if (result > 0) co_return result;
    const int error = SSL_get_error(secured.session.get(), result);
    if (error == SSL_ERROR_ZERO_RETURN) co_return 0;
    if (error == SSL_ERROR_WANT_READ) {
      co_await Readable(secured.socket);
    } else if (error == SSL_ERROR_WANT_WRITE) {
      co_await Writable(secured.socket);
    } else if (const long status = SSL_get_verify_result(secured.session.get())) {
      throw std::runtime_error(std::string("its certificate is not trusted (") +
                               X509_verify_cert_error_string(status) + "); set network.ca_file");
    } else {
      throw std::runtime_error("TLS failed; if it is a plain proxy, write its URL with http://");
    }
  }
}

Task<> Encrypt(Socket& plain, SecuredSocket& secured) {
  std::string bytes(kRecordBytes, '\0');
  ssize_t count = 0;
  const std::function<int(SSL*)> write = [&](SSL* ssl) {
    return SSL_write(ssl, bytes.data(), count);
  };
  do {
    co_await Readable(plain);
    count = recv(plain.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count == -1 && errno != EAGAIN) ThrowErrno("receive");
    if (count > 0) co_await Complete(secured, write);
  } while (count != 0);
  co_await Writable(secured.socket);
  SSL_shutdown(secured.session.get());
}

Task<> Decrypt(SecuredSocket& secured, Socket& plain) {
  std::string bytes(kRecordBytes, '\0');
  const std::function<int(SSL*)> read = [&](SSL* ssl) {
    return SSL_read(ssl, bytes.data(), bytes.size());
  };
  while (true) {
    const int count = co_await Complete(secured, read);
    if (count == 0) break;
    co_await SendAll(plain, std::string_view(bytes.data(), count));
    co_await Writable(plain);  // Lets other connections have their turn.
  }
  shutdown(plain.native_handle(), SHUT_WR);
}

Task<> Bridge(Socket plain, std::shared_ptr<SecuredSocket> secured) {
  ResetOnClose(plain, true);
  co_await Both(Encrypt(plain, *secured), Decrypt(*secured, plain));
  ResetOnClose(plain, false);
}

}  // namespace

ProxyTls::ProxyTls(const Spec& spec) : context_(SSL_CTX_new(TLS_client_method()), SSL_CTX_free) {
  if (!context_) throw std::bad_alloc();
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_min_proto_version(context_.get(), TLS1_2_VERSION);
  // Many proxies close without notice, and what they carry has its own framing.
  SSL_CTX_set_options(context_.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_default_verify_paths(context_.get());
  std::vector<std::string> files = {ExpandHome(spec.policy->network.ca_file, spec.home)};
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}) {
    files.emplace_back(Lookup(spec.launch_environment, name));
  }
  for (const std::string& file : files) {
    const std::string path = JoinPath(spec.directory, file);
    // ClientOpening a FIFO would stop every sandbox's network.
    if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      SSL_CTX_load_verify_file(context_.get(), path.c_str());
    }
  }
}

Task<Socket> ProxyTls::Secure(Scope& scope, Socket socket, std::string host) const {
  const std::shared_ptr<SSL> session(SSL_new(context_.get()), SSL_free);
  if (!session || SSL_set_fd(session.get(), socket.native_handle()) != 1 ||
      SSL_set1_host(session.get(), host.c_str()) != 1) {
    throw std::bad_alloc();
  }
  if (!Address::Parse(host)) SSL_set_tlsext_host_name(session.get(), host.c_str());
  const auto secured = std::make_shared<SecuredSocket>(SecuredSocket{std::move(socket), session});
  const std::function<int(SSL*)> handshake = SSL_connect;
  const int result = co_await Complete(*secured, handshake);
  if (result == 0) throw std::runtime_error("it hung up on TLS");
  auto pair = ConnectedPair(scope.executor());
  scope.Spawn(Bridge(std::move(pair.second), secured));
  co_return std::move(pair.first);
}

}  // namespace agentjail::net
