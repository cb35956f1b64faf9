#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/http/tls/roots.h"

namespace agentjail {

inline constexpr char kInsideBundle[] = "/dev/agentjail/ca-bundle.pem";

// Makes the sandbox's programs trust `roots` and, if it is not empty, the DER `authority`. With
// `only_model`, git and the package managers never meet it, and keep their own settings.
void InstallTrust(Spec& spec, const Host& host, const Roots& roots, std::string_view authority,
                  bool only_model);

// Whether the sandbox was launched with InstallTrust's files.
bool HasTrustFiles(const Spec& spec);

// `keystore` with more trusted certificates, in Java's JKS format. An empty one starts afresh.
std::string ExtendJavaKeystore(std::string_view keystore,
                               const std::vector<std::string>& certificates);

// Shows `content` to the sandbox as a read-only file at `path`.
void ShowText(Spec& spec, std::string path, std::string content, std::string source);

}  // namespace agentjail
