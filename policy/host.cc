#include "policy/host.h"

#include "base/path.h"

namespace agentjail {

ResolvedPath ResolvePath(const Host& host, std::string_view path) {
  constexpr size_t kMaxLinks = 40;  // The kernel's.
  // A system call reads no further. To it, a name of two dots and a NUL would be the parent.
  path = path.substr(0, path.find('\0'));
  ResolvedPath resolved{.path = "/", .kind = NodeKind::kDirectory};
  std::string expansion;
  size_t absent_depth = 0;  // Nothing lies beneath an absent path, so the host is not asked.
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      resolved.path.resize(ParentOf(resolved.path).size());
      if (absent_depth > 0) --absent_depth;
      resolved.kind = absent_depth > 0 ? NodeKind::kAbsent : NodeKind::kDirectory;
      continue;
    }
    if (resolved.path != "/") resolved.path += '/';
    resolved.path += name;
    resolved.kind = absent_depth > 0 ? NodeKind::kAbsent : host.Stat(resolved.path).kind;
    if (resolved.kind == NodeKind::kSymlink && resolved.links.size() == kMaxLinks) {
      resolved.kind = NodeKind::kAbsent;
    }
    if (resolved.kind == NodeKind::kAbsent) ++absent_depth;
    if (resolved.kind != NodeKind::kSymlink) continue;

    resolved.links.push_back(resolved.path);
    expansion = host.LinkTarget(resolved.path).append("/").append(path);
    path = expansion;
    resolved.path.resize(path.starts_with('/') ? 1 : ParentOf(resolved.path).size());
    resolved.kind = NodeKind::kDirectory;
  }
  return resolved;
}

}  // namespace agentjail
