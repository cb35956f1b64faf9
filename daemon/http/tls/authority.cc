#include "daemon/http/tls/authority.h"

#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/files.h"
#include "base/text.h"
#include "policy/network/address.h"

namespace agentjail {
namespace {

constexpr long kSecondsADay = 86400;
constexpr size_t kMostIssued = 1024;

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Reads the scalar as an RFC 5915 key on P-256; OpenSSL works out the public half.
OpenSsl<EVP_PKEY> KeyFromScalar(std::string scalar) {
  scalar[0] &= 0x7f;  // Keeps it below the order of the curve.
  const std::string der =
      "\x30\x31\x02\x01\x01\x04\x20" + scalar + "\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
  const unsigned char* start = Unsigned(der);
  return OpenSsl<EVP_PKEY>(CheckOpenSsl(
      d2i_PrivateKey(EVP_PKEY_EC, nullptr, &start, static_cast<long>(der.size())), "derive a key"));
}

OpenSsl<X509> DraftCertificate(EVP_PKEY* key, const std::string& name, long days) {
  OpenSsl<X509> certificate(CheckOpenSsl(X509_new(), "make a certificate"));
  X509* draft = certificate.get();
  uint64_t serial = 0;
  RandomBytes(sizeof serial).copy(reinterpret_cast<char*>(&serial), sizeof serial);
  const auto add_name = [&](const char* field, const std::string& value) {
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(draft), field, MBSTRING_ASC,
                                      Unsigned(value), -1, -1, 0);
  };
  CheckOpenSsl(X509_set_version(draft, X509_VERSION_3) &&
                   ASN1_INTEGER_set_uint64(X509_get_serialNumber(draft), serial | 1) &&
                   X509_gmtime_adj(X509_getm_notBefore(draft), -kSecondsADay) &&
                   X509_gmtime_adj(X509_getm_notAfter(draft), days * kSecondsADay) &&
                   add_name("O", "agentjail") && add_name("CN", name.substr(0, ub_common_name)) &&
                   X509_set_pubkey(draft, key),
               "fill in a certificate");
  return certificate;
}

void SignCertificate(X509* draft, X509* issuer, EVP_PKEY* issuer_key,
                     std::initializer_list<std::pair<int, std::string>> extensions) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, draft, nullptr, nullptr, 0);
  CheckOpenSsl(X509_set_issuer_name(draft, X509_get_subject_name(issuer)), "name the issuer");
  for (const auto& [kind, value] : extensions) {
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str());
    const bool added = extension && X509_add_ext(draft, extension, -1);
    X509_EXTENSION_free(extension);
    CheckOpenSsl(added, "add an extension");
  }
  CheckOpenSsl(X509_sign(draft, issuer_key, EVP_sha256()), "sign a certificate");
}

}  // namespace

std::string DeriveSecret(std::string_view seed, std::string_view purpose) {
  std::string secret(SHA256_DIGEST_LENGTH, '\0');
  CheckOpenSsl(HMAC(EVP_sha256(), seed.data(), static_cast<int>(seed.size()), Unsigned(purpose),
                    purpose.size(), reinterpret_cast<unsigned char*>(secret.data()), nullptr),
               "derive a secret");
  return secret;
}

Authority::Authority(std::string_view seed)
    : key_(KeyFromScalar(DeriveSecret(seed, "authority key"))) {
  const std::string name = "sandbox CA " + ToHex(DeriveSecret(seed, "authority name").substr(0, 8));
  certificate_ = DraftCertificate(key_.get(), name, 3650);
  SignCertificate(certificate_.get(), certificate_.get(), key_.get(),
                  {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                   {NID_key_usage, "critical,keyCertSign,cRLSign"},
                   {NID_subject_key_identifier, "hash"}});
}

std::string Authority::CertificateDer() const {
  std::string der(i2d_X509(certificate_.get(), nullptr), '\0');
  auto* end = reinterpret_cast<unsigned char*>(der.data());
  i2d_X509(certificate_.get(), &end);
  return der;
}

OpenSsl<X509> Authority::Issue(const std::string& host) {
  if (!host_key_) host_key_ = KeyFromScalar(RandomBytes(SHA256_DIGEST_LENGTH));
  OpenSsl<X509> certificate = DraftCertificate(host_key_.get(), host, 365);
  // The relay knows a port of this machine by one name, whichever the client used.
  std::string names = (Address::Parse(host) ? "IP:" : "DNS:") + host;
  if (host == "localhost") names += ",IP:127.0.0.1,IP:::1";
  SignCertificate(certificate.get(), certificate_.get(), key_.get(),
                  {{NID_basic_constraints, "critical,CA:FALSE"},
                   {NID_key_usage, "critical,digitalSignature"},
                   {NID_ext_key_usage, "serverAuth"},
                   {NID_subject_key_identifier, "hash"},
                   {NID_authority_key_identifier, "keyid:always"},
                   {NID_subject_alt_name, names}});
  return certificate;
}

void Authority::Certify(SSL* session, const std::string& host) {
  if (issued_.size() >= kMostIssued) issued_.clear();
  OpenSsl<X509>& certificate = issued_[host];
  if (!certificate || X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0) {
    certificate = Issue(host);
  }
  CheckOpenSsl(SSL_use_cert_and_key(session, certificate.get(), host_key_.get(), nullptr, 1),
               "use a certificate");
}

}  // namespace agentjail
