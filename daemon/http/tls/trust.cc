#include "daemon/http/tls/trust.h"

#include <openssl/sha.h>

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "policy/launch/in_place.h"

namespace agentjail {
namespace {

constexpr char kInsideAdded[] = "/dev/agentjail/ca.pem";
constexpr char kInsideKeystore[] = "/dev/agentjail/cacerts";

// Each outranks the CA that a project names for that tool.
constexpr std::string_view kDownloadersVariables[] = {
    "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"};

constexpr std::string_view kJksStart("\xfe\xed\xfe\xed\0\0\0\2", 8);  // Magic and version.
constexpr size_t kJksHeaderSize = kJksStart.size() + 4;

bool IsJks(std::string_view file) {
  return file.starts_with(kJksStart) && file.size() >= kJksHeaderSize + SHA_DIGEST_LENGTH;
}

std::string BigEndian(uint64_t value, size_t size) {
  std::string bytes(size, '\0');
  for (; size > 0; value >>= 8) bytes[--size] = static_cast<char>(value);
  return bytes;
}

std::string Sized(std::string_view data, size_t size_bytes) {
  return BigEndian(data.size(), size_bytes).append(data);
}

std::string JksDigest(std::string_view content) {
  std::string input;
  for (const char c : std::string_view("changeit")) input += BigEndian(c, 2);
  input.append("Mighty Aphrodite").append(content);  // The format's fixed salt.
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  SHA1(reinterpret_cast<const unsigned char*>(input.data()), input.size(),
       reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// Java reads no variable but JAVA_TOOL_OPTIONS, which it announces on standard error at each
// start. So its own files are covered instead.
std::set<std::string> JavaKeystores(const Spec& spec, const Host& host) {
  std::vector<std::string> homes = {std::string(Lookup(spec.launch_environment, "JAVA_HOME"))};
  for (const std::string_view directory : Split(Lookup(spec.launch_environment, "PATH"), ':')) {
    if (!directory.starts_with('/')) continue;
    const ResolvedPath java = ResolvePath(host, JoinPath(directory, "java"));
    if (java.kind == NodeKind::kFile) homes.emplace_back(ParentOf(ParentOf(java.path)));
  }
  std::vector<std::string> candidates = {"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
  for (const std::string& home : homes) {
    if (!home.starts_with('/')) continue;
    candidates.push_back(home + "/lib/security/cacerts");
    candidates.push_back(home + "/jre/lib/security/cacerts");
  }
  std::set<std::string> keystores;
  for (const std::string& candidate : candidates) {
    const ResolvedPath file = ResolvePath(host, candidate);
    if (file.kind == NodeKind::kFile && BaseName(file.path) == "cacerts") {
      keystores.insert(file.path);
    }
  }
  return keystores;
}

void InstallJavaTrust(Spec& spec, const Host& host, const Roots& roots, const std::string& added) {
  std::string keystore;
  for (const std::string& path : JavaKeystores(spec, host)) {
    const std::string own = host.Read(path, size_t{4} << 20).value_or("");
    keystore = IsJks(own) ? ExtendJavaKeystore(own, SplitCertificates(added))
                          : ExtendJavaKeystore({}, SplitCertificates(roots.system + added));
    ShowText(spec, path, keystore, kTrustSource);
  }
  if (!keystore.empty()) ShowText(spec, kInsideKeystore, keystore, kTrustSource);
}

}  // namespace

void ShowText(Spec& spec, std::string path, std::string content, std::string source) {
  spec.requested_paths.push_back({.path = std::move(path),
                                  .access = Access::kRead,
                                  .path_class = PathClass::kSystem,
                                  .source = std::move(source),
                                  .backing = Backing::kText,
                                  .content = std::move(content)});
}

std::string ExtendJavaKeystore(std::string_view keystore,
                               const std::vector<std::string>& certificates) {
  uint64_t count = 0;
  std::string entries;
  if (IsJks(keystore)) {
    for (const unsigned char c : keystore.substr(kJksStart.size(), 4)) count = count << 8 | c;
    entries = keystore.substr(kJksHeaderSize, keystore.size() - kJksHeaderSize - SHA_DIGEST_LENGTH);
  }
  for (const std::string& certificate : certificates) {
    constexpr int kTrustedCertificate = 2;
    entries += BigEndian(kTrustedCertificate, 4) +
               Sized("agentjail-" + std::to_string(count++), 2) + BigEndian(0, 8) +
               Sized("X.509", 2) + Sized(certificate, 4);
  }
  const std::string content = std::string(kJksStart) + BigEndian(count, 4) + entries;
  return content + JksDigest(content);
}

void InstallTrust(Spec& spec, const Host& host, const Roots& roots, std::string_view authority,
                  bool only_model) {
  const std::string added = (authority.empty() ? "" : ToPem(authority)) + roots.added;
  const std::string bundle = roots.system + added;
  ShowText(spec, kInsideAdded, added, kTrustSource);
  ShowText(spec, kInsideBundle, bundle, kTrustSource);
  if (!roots.system_path.empty()) ShowText(spec, roots.system_path, bundle, kTrustSource);
  for (const char* name : kBundleVariables) {
    const bool spared = only_model && std::ranges::count(kDownloadersVariables, name) > 0;
    if (!spared || spec.environment.contains(name)) spec.environment[name] = kInsideBundle;
  }
  if (spec.environment.erase("NPM_CONFIG_CAFILE") > 0) {
    spec.environment["npm_config_cafile"] = kInsideBundle;
  }
  spec.environment["NODE_EXTRA_CA_CERTS"] = kInsideAdded;
  InstallJavaTrust(spec, host, roots, added);
}

bool HasTrustFiles(const Spec& spec) {
  return spec.files.all().contains(JoinPath(spec.inside_directory, BaseName(kInsideAdded)));
}

}  // namespace agentjail
