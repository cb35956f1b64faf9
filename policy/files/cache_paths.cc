#include <array>
#include <cstdint>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/built_in.h"

namespace agentjail {
namespace {

// A place that tools write to unasked. The sandbox sees a directory of the project's own there.
struct Cache {
  std::string_view name;
  std::string_view variable;  // Moves `root`.
  std::string_view root;      // In HOME.
  std::string_view beneath;
  std::array<std::string_view, 5> kept;  // The user's own entries that stay in view, read-only.
};

constexpr Cache kCaches[] = {
    {"xdg",
     "XDG_CACHE_HOME",
     ".cache",
     "",
     {"ms-playwright", "puppeteer", "Cypress", "node/corepack"}},
    {"npm", "npm_config_cache", ".npm"},
    {"cargo", "CARGO_HOME", ".cargo", "", {"bin", "env", "config", "config.toml"}},
    {"go", "GOPATH", "go", "pkg"},
    {"maven", "", ".m2", "", {"toolchains.xml"}},
    {"gradle", "GRADLE_USER_HOME", ".gradle", "", {"init.d", "jdks"}},
    {"nss", "", ".pki"},  // Chromium's.
};

// Redirected only where the tool has been used, or the variable is set: each costs a mount.
constexpr Cache kOccasionalCaches[] = {
    {"pnpm", "PNPM_HOME", ".local/share/pnpm", "store"},
    {"yarn", "", ".yarn", "berry"},
    {"bun", "BUN_INSTALL", ".bun", "install/cache"},
    {"ivy", "", ".ivy2", "cache"},
    {"nuget", "NUGET_PACKAGES", ".nuget/packages"},
    {"ccache", "CCACHE_DIR", ".ccache"},
    {"go-build", "GOCACHE"},
    {"go-modules", "GOMODCACHE"},
    {"pip", "PIP_CACHE_DIR"},
    {"uv", "UV_CACHE_DIR"},
};

// Users find a project's caches under this name, so it must never change: it is 64-bit FNV-1a.
std::string CacheKey(std::string_view project) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : project) hash = (hash ^ byte) * 0x100000001b3;
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(hash >> shift);
  return std::string(BaseName(project).substr(0, 40)) + "-" + ToHex(bytes);
}

void PointToCache(const Cache& cache, const std::string& given, const std::string& own,
                  Environment& variables) {
  if (cache.name == "maven") {
    variables["MAVEN_OPTS"].append(" -Dmaven.repo.local=").append(own + "/repository");
  } else if (cache.name == "go") {
    variables["GOPATH"] = own + ":" + given;
  } else if (cache.name == "pnpm") {
    variables["npm_config_store_dir"] = variables["pnpm_config_store_dir"] = own;
  } else if (cache.name == "yarn") {
    variables["YARN_GLOBAL_FOLDER"] = own;
  } else if (cache.name == "bun") {
    variables["BUN_INSTALL_CACHE_DIR"] = own;
  } else if (!cache.variable.empty()) {
    variables[std::string(cache.variable)] = own;
  }
}

// Without mounts a variable leads to the cache, and links in it lead to the user's own entries.
void MoveCache(RuleBuilder& rules, const Cache& cache, const ResolvedPath& place,
               const std::string& store) {
  Spec& spec = rules.spec();
  const std::string own = JoinPath(store, cache.name) + "-moved";
  PathRule rule{.path = own,
                .access = Access::kWrite,
                .path_class = PathClass::kCache,
                .backing = Backing::kOtherPath,
                .content = own,
                .kind = NodeKind::kDirectory};
  spec.files.Set(rule);
  PointToCache(cache, rules.FromVariable(cache.variable, cache.root), own, spec.environment);
  for (const std::string_view name : cache.kept) {
    const std::string kept = JoinPath(place.path, name);
    if (name.empty() || rules.host().Stat(kept).kind == NodeKind::kAbsent) continue;
    rules.Reveal(kept, PathClass::kToolchain);
    if (name == "node/corepack") {
      spec.environment.try_emplace("COREPACK_HOME", kept);
      continue;
    }
    rule.path = JoinPath(own, name);
    rule.path_class = PathClass::kToolchain;
    rule.content = kept;
    rule.kind = NodeKind::kSymlink;
    spec.files.Set(rule);
  }
}

void AddCache(RuleBuilder& rules, const Cache& cache, const std::string& store, bool always) {
  const Spec& spec = rules.spec();
  const std::string moved = rules.FromVariable(cache.variable, cache.root);
  const std::string root =
      moved.substr(0, cache.variable == "GOPATH" ? moved.find(':') : moved.size());
  const ResolvedPath place = ResolvePath(rules.host(), JoinPath(root, cache.beneath));
  if (place.kind != NodeKind::kDirectory && !(always && place.kind == NodeKind::kAbsent)) return;
  if (Contains(place.path, spec.home) || Contains(place.path, spec.project)) return;
  if (spec.files.Governing(place.path).access == Access::kWrite) return;
  if (ConfinedInPlace(spec.tier)) return MoveCache(rules, cache, place, store);

  rules.Add({.access = Access::kWrite,
             .path_class = PathClass::kCache,
             .backing = Backing::kOtherPath,
             .content = JoinPath(store, cache.name)},
            place);
  for (const std::string_view name : cache.kept) {
    if (name.empty() || place.kind == NodeKind::kAbsent) continue;
    const ResolvedPath kept = ResolvePath(rules.host(), JoinPath(place.path, name));
    if (kept.kind == NodeKind::kAbsent) continue;
    // Set as written: the cache would hide a link that the user keeps here.
    rules.spec().files.Set({.path = JoinPath(place.path, name),
                            .access = Access::kRead,
                            .path_class = PathClass::kToolchain,
                            .backing = Backing::kOtherPath,
                            .content = kept.path,
                            .kind = kept.kind});
  }
}

}  // namespace

void AddCaches(RuleBuilder& rules) {
  const Spec& spec = rules.spec();
  const std::string store = JoinPath(spec.state_directory, "cache/" + CacheKey(spec.project));
  for (const Cache& cache : kCaches) AddCache(rules, cache, store, /*always=*/true);
  for (const Cache& cache : kOccasionalCaches) {
    AddCache(rules, cache, store, !Lookup(spec.launch_environment, cache.variable).empty());
  }
}

}  // namespace agentjail
