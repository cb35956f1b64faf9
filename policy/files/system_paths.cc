#include <algorithm>

#include "base/path.h"
#include "base/supervision.h"
#include "base/text.h"
#include "policy/files/built_in.h"
#include "policy/files/glob.h"
#include "policy/files/macos_paths.h"
#include "policy/files/own_paths.h"

namespace agentjail {
namespace {

constexpr std::string_view kSystemPaths[] = {"/usr",
                                             "/bin",
                                             "/sbin",
                                             "/lib",
                                             "/lib32",
                                             "/lib64",
                                             "/libx32",
                                             "/etc",
                                             "/opt",
                                             "/sys",
                                             "/nix",
                                             "/gnu",
                                             "/snap",
                                             "/run/current-system",
                                             "/run/opengl-driver",
                                             "/var/cache/fontconfig",
                                             "/var/lib/ca-certificates",
                                             "/var/lib/dpkg",
                                             "/var/lib/gems",
                                             "/var/lib/ghc",
                                             "/var/lib/rpm",
                                             "/var/lib/texmf"};

// Only root can read these, but root may be the one who launches.
constexpr std::string_view kRootSecrets[] = {"/etc/shadow",
                                             "/etc/shadow-",
                                             "/etc/gshadow",
                                             "/etc/gshadow-",
                                             "/etc/ssh/ssh_host_*_key",
                                             "/etc/krb5.keytab",
                                             "/etc/wireguard",
                                             "/etc/kubernetes",
                                             "/etc/letsencrypt",
                                             "/etc/NetworkManager/system-connections"};

// Credentials, the user's session, and resolvers that would answer for any name.
constexpr std::string_view kPrivateRuntimePaths[] = {
    "/run/user",         "/run/secrets", "/run/credentials", "/run/nscd", "/run/systemd/resolve",
    "/run/avahi-daemon", "/run/media",   "/run/host"};

void HideIfPresent(RuleBuilder& rules, const std::string& path) {
  const ResolvedPath resolved = ResolvePath(rules.host(), path);
  if (resolved.kind != NodeKind::kAbsent) rules.Add({.path_class = PathClass::kSecret}, resolved);
}

void CopySshIncludes(RuleBuilder& rules, const std::string& text, int depth) {
  for (const std::string_view raw : Split(text, '\n')) {
    const std::string_view line = Trim(raw);
    if (depth == 0 || ToLower(line.substr(0, 7)) != "include") continue;
    for (const std::string_view word : Split(Trim(line.substr(7)), ' ')) {
      if (word.empty()) continue;
      for (const std::string& path : ExpandGlob(rules.host(), JoinPath("/etc/ssh", word)).paths) {
        const ResolvedPath resolved = ResolvePath(rules.host(), path);
        const auto included = rules.host().Read(resolved.path, 1 << 18);
        if (!included || !IsSystemPath(resolved.path)) continue;
        rules.Add({.access = Access::kRead,
                   .path_class = PathClass::kSystem,
                   .backing = Backing::kText,
                   .content = *included},
                  resolved);
        CopySshIncludes(rules, *included, depth - 1);
      }
    }
  }
}

}  // namespace

bool IsSystemPath(std::string_view path) {
  return Contains("/dev", path) || Contains("/proc", path) ||
         std::ranges::any_of(kSystemPaths, [&](auto root) { return Contains(root, path); });
}

void AddSystemPaths(RuleBuilder& rules) {
  if (rules.spec().macos) return AddMacosSystemPaths(rules);
  for (const std::string_view path : kSystemPaths) {
    const ResolvedPath resolved = ResolvePath(rules.host(), path);
    if (resolved.kind == NodeKind::kAbsent) continue;
    rules.Add({.access = Access::kRead, .path_class = PathClass::kSystem}, resolved);
  }
  for (const std::string_view name : {"/etc/resolv.conf", "/etc/localtime"}) {
    rules.Reveal(std::string(name), PathClass::kSystem);
  }
  HideIfPresent(rules, "/etc/ssl/private");
  if (rules.spec().uid != 0) return;
  for (const std::string_view pattern : kRootSecrets) {
    for (const std::string& path : ExpandGlob(rules.host(), pattern).paths) {
      HideIfPresent(rules, path);
    }
  }
}

void AddRuntimePaths(RuleBuilder& rules) {
  if (rules.spec().macos) return;
  if (rules.spec().landlock_abi >= kLandlockSocketAbi) {
    rules.Grant("/run", Access::kRead, PathClass::kSystem);
    rules.KeepLinks(ResolvePath(rules.host(), "/var/run"));
    for (const std::string_view path : kPrivateRuntimePaths)
      HideIfPresent(rules, std::string(path));
  }
  const std::string runtime(Lookup(rules.spec().launch_environment, "XDG_RUNTIME_DIR"));
  if (runtime.starts_with("/run/user/") && ConfinedInPlace(rules.spec().tier)) {
    rules.spec().environment["XDG_RUNTIME_DIR"] = AddOwnDirectory(rules, "runtime");
  } else if (runtime.starts_with("/run/user/")) {
    rules.Add({.path = runtime,
               .access = Access::kWrite,
               .path_class = PathClass::kTemporary,
               .backing = Backing::kEmpty});
  }
}

// In a user namespace root's files seem to be nobody's, and ssh refuses to include such a file.
void AddSshConfigCopies(RuleBuilder& rules) {
  if (rules.spec().uid == 0 || ConfinedInPlace(rules.spec().tier)) return;
  if (const auto text = rules.host().Read("/etc/ssh/ssh_config", 1 << 18)) {
    CopySshIncludes(rules, *text, 4);
  }
}

void HideHostSockets(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  if (spec.landlock_abi >= kLandlockSocketAbi || ConfinedInPlace(spec.tier) || spec.macos) return;
  // Containers are often given Nix's, which their own table then lacks.
  const std::string table = rules.host().Read("/proc/net/unix", 16 << 20).value_or("") +
                            "\n /nix/var/nix/daemon-socket/socket";
  for (const std::string_view line : Split(table, '\n')) {
    const size_t start = line.find(" /");
    if (start == std::string_view::npos) continue;
    const ResolvedPath socket = ResolvePath(rules.host(), line.substr(start + 1));
    const PathRule& present = spec.files.Governing(socket.path);
    if (socket.kind != NodeKind::kSocket || present.connect) continue;
    if (present.access == Access::kNone || present.backing != Backing::kHost) continue;
    rules.Add({.path_class = PathClass::kSecret}, socket);
  }
}

}  // namespace agentjail
