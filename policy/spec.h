#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/environment.h"
#include "policy/config/policy.h"
#include "policy/files/path_rule.h"

namespace agentjail {

enum class Tier {
  kNone,    // Hook only.
  kMounts,  // Namespaces and seccomp, on a kernel without Landlock.
  kFull,
  kLandlock,  // Landlock and seccomp, where user namespaces are refused.
  kSeatbelt,  // macOS.
};

inline std::string_view TierName(Tier tier) {
  switch (tier) {
    case Tier::kMounts:
      return "mounts";
    case Tier::kFull:
      return "full";
    case Tier::kLandlock:
      return "landlock";
    case Tier::kSeatbelt:
      return "seatbelt";
    case Tier::kNone:
      break;
  }
  return "none";
}

// Whether the sandbox has a file tree of its own, so that a path can show something else.
inline bool HasMounts(Tier tier) { return tier == Tier::kFull || tier == Tier::kMounts; }

// Whether it is confined in the host's own tree, where every path shows what it does outside.
inline bool ConfinedInPlace(Tier tier) { return tier != Tier::kNone && !HasMounts(tier); }

// A socket that the launcher makes inside and hands to the daemon under `name`.
struct Listener {
  enum class Kind { kTcp, kUdp, kUnix };
  std::string name;
  Kind kind = Kind::kTcp;
  std::string address;  // An IP address, or a path in kInsideDirectory.
  uint16_t port = 0;
};

struct NetlinkBatch {
  int protocol = 0;
  std::string messages;
};

// A login that the agent keeps in the desktop's keyring, and also takes from a variable.
struct KeyringLogin {
  std::string variable;
  std::string service;
  std::string account;
  std::vector<std::string> member;  // If the item is JSON, the keys that lead to the secret.
  std::vector<std::string> hosts;   // Where it may be sent; if none, to the base URL.
  Environment settings;             // Other variables that go with it.
};

// How the launched agent reaches its model.
struct Provider {
  std::vector<std::string> hosts;  // Provider and login hosts: always on the allowlist.
  std::string base_url_variable;   // Empty if the agent has no base URL.
  std::string base_url;            // The user's own, else the provider's.
  bool base_url_is_custom = false;
  bool base_url_is_fixed = false;          // The agent cannot be given the gateway's instead.
  std::vector<std::string> key_variables;  // They hold the provider's API key.
  std::optional<KeyringLogin> keyring;     // Unset if the agent would not use one.
  std::vector<std::string> ca_files;       // Those that the user's settings of the agent name.

  // Model calls are captured in one of two ways, or not at all.
  std::string gateway_url;   // What the agent uses in place of the user's own base URL.
  bool intercepted = false;  // Connections to the base URL's host are decrypted.

  // Where the agent fetches its organisation's settings, and why an answer from there would leave
  // its calls unjudged; empty if it would not.
  std::string settings_path;
  std::string (*judge_settings)(std::string_view answer) = nullptr;
};

// One launch, resolved. The kernel's rules, the hook, the relay and `why` all read this, so they
// cannot disagree. It is filled in step by step (daemon/sandbox/prepare.cc), then immutable.
struct Spec {
  // Given.
  std::string id;  // Empty when nothing is launched: `why`, or a hook outside any sandbox.
  Tier tier = Tier::kNone;
  bool macos = false;
  int landlock_abi = 0;
  std::string session;  // The name that --session gave, if any.
  uint32_t uid = 0;
  bool interactive = false;
  std::string terminal;
  std::string home;  // Canonical, like the next four.
  std::string state_directory;
  std::string program_directory;  // Holds agentjail's own programs.
  std::string directory;
  std::string project;
  std::string user_temporary_directory;  // macOS's, from confstr.
  // Holds the files that agentjail makes for this sandbox, as the sandbox sees it.
  std::string inside_directory = "/dev/agentjail";
  Environment launch_environment;  // As the user had it, secrets included.
  std::shared_ptr<const Policy> policy;

  // The command.
  std::string program;
  std::vector<std::string> argv;
  Environment environment;
  std::vector<std::string> notices;

  // permish.
  std::string permissions;  // The banner's label; empty for the shield.
  std::string enclosing;    // The ID of the sandbox that it runs in, if any.

  // The agent; empty for any other command.
  std::string agent;
  Provider provider;
  std::vector<std::string> mcp_servers;  // In the user's own configuration at launch.
  std::vector<std::string> mcp_hosts;
  std::string agent_socket;  // As the sandbox sees it.

  // The network.
  bool private_network = true;
  // With no network namespace, traffic still goes through the daemon if one of these is set.
  bool supervised = false;  // The launcher's supervisor makes each connection.
  bool proxy_only = false;  // Only the TCP `listeners`, on the host's loopback, can be reached.
  bool private_processes = false;
  std::vector<std::string> registry_hosts;  // As the user's package managers report them.
  std::vector<Listener> listeners;
  std::vector<NetlinkBatch> netlink;
  bool report_listen = false;  // listen(2) waits for the daemon, by seccomp notification.
  bool port_filter = false;    // --netproxy could not start: only ports 22, 80 and 443 are open.
  std::string proxy_address;   // For agentjail-netproxy: where the daemon serves its proxy.

  // The files. Earlier steps add to `requested_paths` (absolute, links allowed); ResolveFiles
  // combines those with the built-in rules and the policy's.
  std::vector<PathRule> requested_paths;
  FileRules files;
  std::optional<std::set<std::string>>
      repositories;  // Each `.git` in the project, if all are known.
};

// Whether the sandbox's traffic goes through the daemon.
inline bool IsRelayed(const Spec& spec) {
  return spec.private_network || spec.supervised || spec.proxy_only;
}

}  // namespace agentjail
