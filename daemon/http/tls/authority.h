#pragma once

#include <map>
#include <string>
#include <string_view>

#include "daemon/http/tls/openssl.h"

namespace agentjail {

// 32 bytes that only the holder of `seed` can know, and that tell nothing of other purposes'.
std::string DeriveSecret(std::string_view seed, std::string_view purpose);

// One sandbox's certificate authority. Its key is derived from the seed and never stored, so a
// restarted daemon signs for the certificate that the sandbox already trusts.
class Authority {
 public:
  explicit Authority(std::string_view seed);

  std::string CertificateDer() const;

  // Makes `session` present a certificate for `host`, a name or an address.
  void Certify(SSL* session, const std::string& host);

 private:
  OpenSsl<X509> Issue(const std::string& host);

  OpenSsl<EVP_PKEY> key_;
  OpenSsl<X509> certificate_;
  OpenSsl<EVP_PKEY> host_key_;
  std::map<std::string, OpenSsl<X509>> issued_;
};

}  // namespace agentjail
