#include "daemon/http/tls/openssl.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace agentjail {

void OpenSslFree::operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
void OpenSslFree::operator()(SSL* session) const { SSL_free(session); }
void OpenSslFree::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void OpenSslFree::operator()(X509* certificate) const { X509_free(certificate); }

std::string TakeOpenSslError() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason ? reason : "unknown error";
}

OpenSsl<SSL_CTX> MakeTlsContext() {
  OpenSsl<SSL_CTX> context(CheckOpenSsl(SSL_CTX_new(TLS_method()), "make a TLS context"));
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  // Each byte is decrypted and encrypted again, so the fastest suite comes first.
  SSL_CTX_set_ciphersuites(
      context.get(), "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  // Several records a system call.
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_default_read_buffer_len(context.get(), size_t{66} << 10);
  return context;
}

}  // namespace agentjail
