#include "base/digest.h"

#include <openssl/evp.h>

#include <stdexcept>

namespace agentjail {

std::string Sha256Digest(std::string_view data) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string digest(32, '\0');
  auto* out = reinterpret_cast<unsigned char*>(digest.data());
  if (algorithm == nullptr ||
      EVP_Digest(data.data(), data.size(), out, nullptr, algorithm, nullptr) != 1) {
    throw std::runtime_error("OpenSSL cannot compute SHA-256; check its configuration");
  }
  return digest;
}

}  // namespace agentjail
