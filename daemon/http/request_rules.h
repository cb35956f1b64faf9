#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/http/message.h"
#include "policy/config/policy.h"

// Decisions about single requests. Nothing here has an effect.
namespace agentjail {

inline constexpr char kRequestRule[] = "network/request";
inline constexpr char kHostHeaderRule[] = "network/host-header";

// False if servers differ on where the path leads: it has a dot segment or a backslash, however
// that is encoded.
bool IsPlainPath(std::string_view path);

// Whether the plain `path` is `prefix` or lies beneath it. A prefix with `*` is a glob.
bool IsBeneath(std::string_view prefix, std::string_view path);

// An empty list sets no limit.
bool IsWithin(const std::vector<std::string>& methods, const std::vector<std::string>& paths,
              const Head& request);

// Whether `network.rules` names the host.
bool HasRequestRules(const NetworkPolicy& policy, std::string_view host, uint16_t port);

// Of each policy file that has rules for the host, one rule must match, so that no file widens
// another's limit.
std::optional<Refusal> JudgeRequest(const NetworkPolicy& policy, std::string_view host,
                                    uint16_t port, const Head& request);

// Each place where the request names a host must name `host`. Loopback has several names, and
// `machine_name` is one.
std::optional<Refusal> JudgeNamedHost(std::string_view host, const Head& request,
                                      std::string_view machine_name = {});

}  // namespace agentjail
