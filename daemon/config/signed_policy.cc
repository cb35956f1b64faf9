#include "daemon/config/signed_policy.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include <memory>

#include "base/base64.h"
#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/config/trust.h"

namespace agentjail {
namespace {

using PublicKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
constexpr std::string_view kCopyHeader = "agentjail signed policy 1\n";

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// Ignores line breaks and spaces. Empty if `text` is not base64.
std::string FromBase64(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return DecodeBase64(text).value_or("");
}

PublicKey DecodePublicKey(const std::string& base64) {
  const std::string der = FromBase64(base64);
  const unsigned char* at = Unsigned(der);
  return {d2i_PUBKEY(nullptr, &at, static_cast<long>(der.size())), EVP_PKEY_free};
}

bool SignatureMatches(EVP_PKEY* key, std::string_view text, std::string_view signature) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  const bool hashes_itself = EVP_PKEY_is_a(key, "ED25519") == 1 || EVP_PKEY_is_a(key, "ED448") == 1;
  const bool matches =
      EVP_DigestVerifyInit(context.get(), nullptr, hashes_itself ? nullptr : EVP_sha256(), nullptr,
                           key) == 1 &&
      EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(), Unsigned(text),
                       text.size()) == 1;
  ERR_clear_error();
  return matches;
}

}  // namespace

std::optional<PolicyServer> PolicyServerOf(const PolicyLayer& layer) {
  const Value* url = layer.Find("policy_server.url");
  const Value* key = layer.Find("policy_server.public_key");
  if (url == nullptr && key == nullptr) return std::nullopt;
  if (url == nullptr) Reject(layer.name, *key, "policy_server has no url; add it");
  if (key == nullptr) Reject(layer.name, *url, "policy_server has no public_key; add it");
  if (!DecodePublicKey(key->text)) {
    Reject(layer.name, *key,
           "this is not a public key; write what `openssl pkey -in KEY -pubout` prints");
  }
  const auto text = [&](std::string_view name, const char* fallback) {
    const Value* value = layer.Find(name);
    return value == nullptr || value->text == "none" ? fallback : value->text;
  };
  return PolicyServer{.url = url->text,
                      .public_key = key->text,
                      .ca_file = text("policy_server.ca_file", ""),
                      .proxy = text("network.proxy", ""),
                      .refresh_seconds = std::stoi(text("policy_server.refresh_seconds", "3600")),
                      .optional = text("policy_server.optional", "false") == "true"};
}

PolicyLayer OpenSignedPolicy(const PolicyServer& server, const SignedPolicy& policy) {
  const PublicKey key = DecodePublicKey(server.public_key);
  if (!SignatureMatches(key.get(), policy.text, policy.signature) &&
      !SignatureMatches(key.get(), policy.text, FromBase64(policy.signature))) {
    throw UserError("its signature does not match policy_server.public_key");
  }
  PolicyLayer layer = ParseLayer(policy.text, Layer::kManaged, server.url);
  if (const Value* url = layer.Find("policy_server.url")) {
    Reject(layer.name, *url, "a signed policy cannot name another server; remove this");
  }
  return layer;
}

std::string CopyPath(std::string_view home, const PolicyServer& server) {
  const std::string name = ContentHash(server.url + " " + server.public_key).substr(0, 32);
  return JoinPath(StateDirectory(home), "managed/" + name);
}

std::string EncodeCopy(const SignedPolicy& policy) {
  return std::string(kCopyHeader) + EncodeBase64(policy.signature) + "\n" + policy.text;
}

SignedPolicy DecodeCopy(std::string_view bytes) {
  const size_t end = bytes.find('\n', kCopyHeader.size());
  if (!bytes.starts_with(kCopyHeader) || end == bytes.npos) throw UserError("the copy is damaged");
  return {std::string(bytes.substr(end + 1)),
          FromBase64(std::string(bytes.substr(kCopyHeader.size(), end - kCopyHeader.size())))};
}

}  // namespace agentjail
