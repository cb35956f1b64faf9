#include "daemon/config/https_get.h"

#include <openssl/err.h>
#include <openssl/http.h>
#include <openssl/ssl.h>

#include <array>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "policy/network/address.h"
#include "policy/network/host_pattern.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail {
namespace {

constexpr int kFetchSeconds = 4;

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

[[noreturn]] void FailFetch(const std::string& fallback) {
  const char* data = nullptr;
  const unsigned long code = ERR_peek_error_data(&data, nullptr);
  const char* reason = ERR_reason_error_string(code);
  std::string cause = reason == nullptr ? fallback : reason;
  if (ERR_SYSTEM_ERROR(code)) {
    cause = std::generic_category().message(ERR_GET_REASON(code));
  } else if (data != nullptr && *data != '\0') {
    cause += std::string(": ") + data;
  }
  ERR_clear_error();
  throw UserError(cause);
}

// A TCP connection that leads to `target`, through the proxy if there is one.
Owned<BIO, BIO_free_all> ConnectTo(const HostPort& target, const std::string& proxy_url) {
  const Proxy proxy = proxy_url.empty() ? Proxy() : ParseProxyUrl(proxy_url);
  if (proxy.scheme != Proxy::Scheme::kHttp) throw UserError("only an http:// proxy can lead to it");
  const HostPort next = proxy_url.empty() ? target : HostPort{proxy.host, proxy.port};
  Owned<BIO, BIO_free_all> socket(BIO_new_connect(FormatHostPort(next.host, next.port).c_str()));
  if (BIO_do_connect_retry(socket.get(), kFetchSeconds, 20) != 1) {
    ERR_clear_error();  // OpenSSL retries a refusal, and then calls it a timeout.
    throw UserError("no connection to " + FormatHostPort(next.host, next.port));
  }
  if (!proxy_url.empty() &&
      OSSL_HTTP_proxy_connect(socket.get(), target.host.c_str(),
                              std::to_string(target.port.value_or(443)).c_str(),
                              proxy.user.empty() ? nullptr : proxy.user.c_str(),
                              proxy.password.c_str(), kFetchSeconds, nullptr, nullptr) != 1) {
    FailFetch("the proxy refused");
  }
  return socket;
}

Owned<BIO, BIO_free_all> ConnectVerified(const HostPort& target, const PolicyServer& server) {
  auto socket = ConnectTo(target, server.proxy);
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  // A body that is cut short fails its signature.
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_default_verify_paths(context.get());
  if (!server.ca_file.empty() &&
      SSL_CTX_load_verify_file(context.get(), server.ca_file.c_str()) != 1) {
    ERR_clear_error();
    throw UserError("policy_server.ca_file " + server.ca_file + " holds no readable certificate");
  }
  Owned<BIO, BIO_free_all> tls(BIO_push(BIO_new_ssl(context.get(), 1), socket.release()));
  SSL* session = nullptr;
  BIO_get_ssl(tls.get(), &session);
  if (session == nullptr || SSL_set1_host(session, target.host.c_str()) != 1) FailFetch("no TLS");
  if (!Address::Parse(target.host)) SSL_set_tlsext_host_name(session, target.host.c_str());
  return tls;
}

}  // namespace

std::string HttpsGet(const std::string& url, const PolicyServer& server) {
  ERR_clear_error();
  const HostPort target = HostOfUrl(url).value_or(HostPort());
  const size_t slash = url.find('/', url.find("://") + 3);
  const std::string path = slash == url.npos ? "/" : url.substr(slash);
  const std::string host =
      target.port == 443 ? target.host : FormatHostPort(target.host, target.port);

  const auto connection = ConnectVerified(target, server);
  const Owned<OSSL_HTTP_REQ_CTX, OSSL_HTTP_REQ_CTX_free> request(
      OSSL_HTTP_REQ_CTX_new(connection.get(), connection.get(), 0));
  OSSL_HTTP_REQ_CTX_set_max_response_length(request.get(), kMaxPolicyBytes);
  if (OSSL_HTTP_REQ_CTX_set_request_line(request.get(), 0, nullptr, nullptr, path.c_str()) != 1 ||
      OSSL_HTTP_REQ_CTX_add1_header(request.get(), "Host", host.c_str()) != 1 ||
      OSSL_HTTP_REQ_CTX_set_expected(request.get(), nullptr, 0, kFetchSeconds, 0) != 1) {
    FailFetch("a bad URL");
  }
  BIO* response = OSSL_HTTP_REQ_CTX_exchange(request.get());
  if (response == nullptr) FailFetch("no answer");

  const size_t length = OSSL_HTTP_REQ_CTX_get_resp_len(request.get());  // 0 if it is not known.
  const std::time_t deadline = std::time(nullptr) + kFetchSeconds;
  std::string body;
  std::array<char, 16384> buffer;
  while (length == 0 || body.size() < length) {
    const int count = BIO_read(response, buffer.data(), buffer.size());
    if (count > 0) body.append(buffer.data(), count);
    if (body.size() > kMaxPolicyBytes) throw UserError("larger than the limit of 1 MiB");
    if (count <= 0 && BIO_should_retry(response) == 0) break;
    if (std::time(nullptr) > deadline || (count <= 0 && BIO_wait(response, deadline, 20) != 1)) {
      FailFetch("timed out");
    }
  }
  return body;
}

}  // namespace agentjail
