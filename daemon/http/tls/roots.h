#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/http/tls/openssl.h"
#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Each names the whole set of roots for some programs, and outranks their settings files.
inline constexpr const char* kBundleVariables[] = {
    "SSL_CERT_FILE",        "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",       "PIP_CERT",           "npm_config_cafile",
    "CARGO_HTTP_CAINFO",    "AWS_CA_BUNDLE",      "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CODEX_CA_CERTIFICATE", "DENO_CERT"};

// The certificates that servers must chain to.
struct Roots {
  std::string system_path;
  std::string system;  // PEM, like the next.
  std::string added;   // By network.ca_file, and the user's variables and settings for tools.
};

// Read at launch, since the sandbox may be able to write some of the files later. Throws
// UserError if network.ca_file holds no certificate.
Roots ReadRoots(const Spec& spec, const Host& host);

// The DER of each certificate in `pem`. Anything else there, such as a key, is left out.
std::vector<std::string> SplitCertificates(std::string_view pem);
std::string ToPem(std::string_view certificate);
std::string OnlyCertificates(std::string_view pem);

// A client context that verifies against `roots`. Making one takes tens of milliseconds, so
// sandboxes with the same roots share it. Safe to call from any thread.
std::shared_ptr<SSL_CTX> VerifyingContext(const Roots& roots);

}  // namespace agentjail
