#include "daemon/http/tls/roots.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <map>
#include <mutex>
#include <set>

#include "base/base64.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/message.h"

namespace agentjail {
namespace {

constexpr size_t kLargestBundle = size_t{8} << 20;
constexpr size_t kMostContexts = 8;
constexpr std::string_view kPemBegin = "-----BEGIN CERTIFICATE-----";
constexpr std::string_view kPemEnd = "-----END CERTIFICATE-----";

constexpr const char* kSystemBundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

// Settings that name a CA file, by their file beneath HOME.
constexpr std::pair<const char*, std::string_view> kCaSettings[] = {
    {".npmrc", "cafile"},
    {".gitconfig", "sslcainfo"},
    {".config/git/config", "sslcainfo"},
    {".pip/pip.conf", "cert"},
    {".config/pip/pip.conf", "cert"},
    {".cargo/config.toml", "cainfo"}};

std::set<std::string> FilesOfTools(const Spec& spec, const Host& host) {
  std::set<std::string> files;
  const auto add = [&](std::string_view path) {
    if (!path.empty()) files.insert(ResolvePath(host, JoinPath(spec.directory, path)).path);
  };
  for (const char* name : kBundleVariables) add(Lookup(spec.launch_environment, name));
  add(Lookup(spec.launch_environment, "NODE_EXTRA_CA_CERTS"));
  add(Lookup(spec.launch_environment, "NPM_CONFIG_CAFILE"));
  for (const std::string& path : spec.provider.ca_files) add(path);
  for (const auto& [file, key] : kCaSettings) {
    std::string text = ReadSettingsFile(host, JoinPath(spec.home, file)).value_or("");
    std::erase(text, '"');
    for (const std::string_view line : Split(text, '\n')) {
      const size_t equals = line.find('=');
      if (equals == line.npos || ToLower(Trim(line.substr(0, equals))) != key) continue;
      const std::string path = ExpandHome(Trim(line.substr(equals + 1)), spec.home);
      if (path.starts_with('/')) add(path);
    }
  }
  for (const auto directory : Split(Lookup(spec.launch_environment, "SSL_CERT_DIR"), ':')) {
    if (!directory.starts_with('/') || NormalizePath(directory) == "/etc/ssl/certs") continue;
    for (const DirectoryEntry& entry : host.List(std::string(directory), 1000)) {
      if (GlobMatch("????????.[0-9]", entry.name)) add(JoinPath(directory, entry.name));
    }
  }
  return files;
}

}  // namespace

std::vector<std::string> SplitCertificates(std::string_view pem) {
  std::vector<std::string> certificates;
  for (size_t begin = pem.find(kPemBegin); begin != pem.npos; begin = pem.find(kPemBegin)) {
    pem.remove_prefix(begin + kPemBegin.size());
    const size_t end = pem.find(kPemEnd);
    if (end == pem.npos) break;
    std::string text;
    for (const std::string_view line : Split(pem.substr(0, end), '\n')) text += Trim(line);
    pem.remove_prefix(end);
    auto der = DecodeBase64(text);
    if (der && !der->empty()) certificates.push_back(std::move(*der));
  }
  return certificates;
}

std::string ToPem(std::string_view certificate) {
  std::string pem = std::string(kPemBegin) + "\n";
  for (size_t at = 0; at < certificate.size(); at += 48) {
    pem += EncodeBase64(certificate.substr(at, 48)) + "\n";
  }
  return pem.append(kPemEnd) + "\n";
}

std::string OnlyCertificates(std::string_view pem) {
  std::string kept;
  for (const std::string& certificate : SplitCertificates(pem)) kept += ToPem(certificate);
  return kept;
}

Roots ReadRoots(const Spec& spec, const Host& host) {
  Roots roots;
  for (const char* path : kSystemBundles) {
    const std::string resolved = ResolvePath(host, path).path;
    if (auto pem = host.Read(resolved, kLargestBundle)) {
      roots.system_path = resolved;
      roots.system = std::move(*pem) + "\n";
      break;
    }
  }
  for (const std::string& path : FilesOfTools(spec, host)) {
    if (path == roots.system_path) continue;
    roots.added += OnlyCertificates(host.Read(path, kLargestBundle).value_or(""));
  }
  const std::string& setting = spec.policy->network.ca_file;
  if (setting.empty()) return roots;
  const std::string path = JoinPath(spec.project, ExpandHome(setting, spec.home));
  const auto pem = host.Read(ResolvePath(host, path).path, kLargestBundle);
  const std::string certificates = OnlyCertificates(pem.value_or(""));
  if (certificates.empty()) {
    throw UserError("network.ca_file: " + path +
                    (pem ? " holds no certificate" : " is unreadable") +
                    "; name a file of PEM certificates");
  }
  roots.added += certificates;
  return roots;
}

std::shared_ptr<SSL_CTX> VerifyingContext(const Roots& roots) {
  struct Cache {
    std::mutex mutex;
    std::map<std::string, std::shared_ptr<SSL_CTX>> contexts;
  };
  static Cache& cache = *new Cache;  // Never destroyed: a thread may still be here at exit.

  const std::string pem = roots.system + roots.added;
  const std::lock_guard lock(cache.mutex);
  if (const auto found = cache.contexts.find(pem); found != cache.contexts.end()) {
    return found->second;
  }
  const std::shared_ptr<SSL_CTX> context = MakeTlsContext();
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  X509_STORE* store = SSL_CTX_get_cert_store(context.get());
  // A company often hands out its issuing CA and not the root above it.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  for (const std::string& der : SplitCertificates(pem)) {
    const auto* start = reinterpret_cast<const unsigned char*>(der.data());
    const OpenSsl<X509> certificate(d2i_X509(nullptr, &start, static_cast<long>(der.size())));
    if (certificate) X509_STORE_add_cert(store, certificate.get());
  }
  ERR_clear_error();
  if (cache.contexts.size() >= kMostContexts) cache.contexts.clear();
  return cache.contexts[pem] = context;
}

}  // namespace agentjail
