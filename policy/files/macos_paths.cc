#include "policy/files/macos_paths.h"

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/sensitive_names.h"

namespace agentjail {
namespace {

constexpr size_t kMaxExemptFiles = 1000;

// /System and /Library hold the trust stores, in their Keychains folders.
constexpr std::string_view kMacosSystemPaths[] = {"/System",
                                                  "/Library",
                                                  "/Applications",
                                                  "/usr",
                                                  "/bin",
                                                  "/sbin",
                                                  "/opt",
                                                  "/nix",
                                                  "/private/etc",
                                                  "/private/var/db",
                                                  "/private/var/select"};

constexpr std::string_view kMacosSystemSecrets[] = {
    "/System/Volumes/Data",  // A second name for everything that can be written, HOME included.
    "/private/etc/master.passwd", "/private/etc/krb5.keytab", "/private/var/db/dslocal",
    "/private/var/db/SystemKey"};

// In ~/Library.
constexpr std::string_view kLibrarySecrets[] = {"Accounts",
                                                "Application Support/BraveSoftware",
                                                "Application Support/Claude",
                                                "Application Support/Code",
                                                "Application Support/Cursor",
                                                "Application Support/Firefox",
                                                "Application Support/Google/Chrome",
                                                "Application Support/Microsoft Edge",
                                                "Application Support/Slack",
                                                "Application Support/pypoetry/auth.toml",
                                                "Application Support/sops",
                                                "Containers",
                                                "Cookies",
                                                "Group Containers",
                                                "HTTPStorages",
                                                "Mail",
                                                "Messages",
                                                "Safari"};

bool MatchesAnyName(std::span<const std::string> globs, std::string_view name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return GlobMatch(glob, name); });
}

// Not *.pem or *.key: toolchains in HOME keep their CA bundles under such names.
const std::vector<std::string>& PrivateKeyNames() {
  static const std::vector<std::string> kNames = {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
                                                  "*.p12",  "*.pfx",  "*.ppk",    "*.kdbx"};
  return kNames;
}

}  // namespace

bool IsMacosSystemDirectory(std::string_view path) {
  if (Contains("/opt", path) || Contains("/usr", path)) return false;  // As on Linux.
  return path == "/private" || path == "/private/var" ||
         std::ranges::any_of(kMacosSystemPaths, [&](auto root) { return Contains(root, path); });
}

// Absent paths count too, so that a profile printed on Linux reads as a Mac's would.
void AddMacosSystemPaths(RuleBuilder& rules) {
  for (const std::string_view path : kMacosSystemPaths) {
    rules.Grant(std::string(path), Access::kRead, PathClass::kSystem);
  }
  for (const std::string_view path : kMacosSystemSecrets) {
    rules.Grant(std::string(path), Access::kNone, PathClass::kSecret);
  }
  for (const std::string_view link : {"/etc", "/tmp", "/var"}) {
    rules.KeepLinks(ResolvePath(rules.host(), link));
  }
  rules.Reveal("/etc/resolv.conf", PathClass::kSystem);
}

void AddMacosUserPaths(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  for (const std::string_view name : {"Desktop", "Downloads", "Library"}) {
    const std::string path = rules.InHome(name);
    if (ResolvePath(rules.host(), path).path == spec.project) continue;
    rules.Grant(path, Access::kRead, PathClass::kHome);
  }
  rules.Protect(rules.InHome("Library/LaunchAgents"), PathClass::kTrigger);
  if (spec.user_temporary_directory.empty() || spec.policy->file.private_tmp) return;
  // Apple's tools use this one whatever TMPDIR says.
  rules.Grant(spec.user_temporary_directory, Access::kWrite, PathClass::kTemporary);
  // It tells /usr/bin/git and the compilers which program to run.
  rules.Protect(JoinPath(spec.user_temporary_directory, "xcrun_db"), PathClass::kTrigger);
}

void HideMacosSecrets(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  for (const std::string_view name : kLibrarySecrets) {
    rules.Grant(JoinPath(rules.InHome("Library"), name), Access::kNone, PathClass::kSecret);
  }
  PathRule keychains{.path = rules.InHome("Library/Keychains"), .path_class = PathClass::kSecret};
  if (spec.policy->credentials.keychain && spec.permissions.empty()) {
    // The program that saves a login writes the keychain's file itself.
    keychains.access = Access::kWrite;
    keychains.path_class = PathClass::kPolicy;
    keychains.source = "credentials.keychain";
  }
  rules.Add(std::move(keychains));
}

std::optional<NameRule> NameRuleBeneath(const Spec& spec, const PathRule& rule) {
  if (!spec.macos || !spec.permissions.empty() || rule.kind != NodeKind::kDirectory) return {};
  if (rule.path_class == PathClass::kProject && rule.access == Access::kWrite) {
    return NameRule{SensitiveNamePatterns(), HarmlessNamePatterns(), Access::kRead,
                    PathClass::kSensitiveName};
  }
  if (rule.path_class == PathClass::kHome && rule.access == Access::kRead) {
    return NameRule{PrivateKeyNames(), {}, Access::kNone, PathClass::kSecret};
  }
  return {};
}

std::optional<PathRule> RuleByName(const Spec& spec, const PathRule& governing,
                                   const ResolvedPath& target) {
  const std::optional<NameRule> rule = NameRuleBeneath(spec, governing);
  if (!rule || (target.kind != NodeKind::kFile && target.kind != NodeKind::kAbsent)) return {};
  const std::string_view name = BaseName(target.path);
  if (!MatchesAnyName(rule->names, name) || MatchesAnyName(rule->exceptions, name)) return {};
  for (const std::string_view directory : kDependencyDirectories) {
    if (target.path.find("/" + std::string(directory) + "/") != std::string::npos) return {};
  }
  return PathRule{.path = target.path,
                  .access = rule->access,
                  .path_class = rule->path_class,
                  .kind = target.kind};
}

void ExemptTrackedNames(RuleBuilder& rules, const std::vector<std::string>& untracked) {
  Spec& spec = rules.spec();
  const std::set<std::string_view> protected_paths(untracked.begin(), untracked.end());
  size_t count = 0;
  for (const std::string& path : rules.host().Find({spec.project, SensitiveNamePatterns()}).paths) {
    const ResolvedPath file{.path = path, .kind = rules.host().Stat(path).kind};
    const PathRule& present = spec.files.Governing(path);
    if (protected_paths.contains(path) || present.path_class != PathClass::kProject ||
        !RuleByName(spec, present, file)) {
      continue;
    }
    if (++count > kMaxExemptFiles) {
      spec.notices.push_back("more than " + std::to_string(kMaxExemptFiles) +
                             " tracked files are named like secrets, and the rest are read-only; "
                             "list their directories under file.read_write");
      return;
    }
    rules.Add({.access = Access::kWrite, .path_class = PathClass::kProject}, file);
  }
}

}  // namespace agentjail
