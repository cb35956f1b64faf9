#pragma once

#include <openssl/types.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace agentjail {

struct OpenSslFree {
  void operator()(EVP_PKEY* key) const;
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
};

template <typename T>
using OpenSsl = std::unique_ptr<T, OpenSslFree>;

class TlsError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Empties OpenSSL's queue of errors, and returns the first one's reason.
std::string TakeOpenSslError();

// Returns `result`, or throws if it is OpenSSL's null or 0.
template <typename T>
T CheckOpenSsl(T result, const char* operation) {
  if (!result) throw TlsError(std::string(operation) + ": " + TakeOpenSslError());
  return result;
}

// With the settings that both of our sides share.
OpenSsl<SSL_CTX> MakeTlsContext();

}  // namespace agentjail
