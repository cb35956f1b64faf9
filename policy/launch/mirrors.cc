#include "policy/launch/mirrors.h"

#include "base/path.h"

namespace agentjail {
namespace {

// Each entry is a mount. A larger directory is bound whole, with masks on what it holds now.
constexpr size_t kMaxMirroredEntries = 1024;

bool NeedsMirror(const Spec& spec, const PathRule& rule) {
  if (rule.backing != Backing::kHost) return rule.kind == NodeKind::kAbsent;
  // A command under permish is short, and its launch must be.
  return rule.access == Access::kNone && spec.permissions.empty() && Contains(spec.home, rule.path);
}

}  // namespace

Mirrors ChooseMirrors(const Spec& spec, const FileRules& files, const Host& host) {
  Mirrors mirrors;
  if (!spec.enclosing.empty()) return mirrors;
  for (const auto& [path, rule] : files.all()) {
    if (path == "/" || !NeedsMirror(spec, rule)) continue;
    const PathRule& around = files.Governing(ParentOf(path));
    if (around.access != Access::kRead || around.backing != Backing::kHost) continue;
    std::string directory(ParentOf(path));
    while (directory != around.path && !mirrors.contains(directory) &&
           host.Stat(directory).kind != NodeKind::kDirectory) {
      directory.resize(ParentOf(directory).size());
    }
    if (directory == "/" || mirrors.contains(directory)) continue;
    if (host.Stat(directory).kind != NodeKind::kDirectory) continue;
    std::vector<DirectoryEntry> entries = host.List(directory, kMaxMirroredEntries + 1);
    if (entries.size() <= kMaxMirroredEntries) mirrors.emplace(directory, std::move(entries));
  }
  return mirrors;
}

}  // namespace agentjail
