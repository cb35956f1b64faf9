#include "daemon/sandbox/own_files.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace agentjail {

void MakeOwnFiles(const Spec& spec) {
  if (spec.enclosing.empty()) MakeDirectories(spec.inside_directory);
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.backing == Backing::kText) {
      MakeDirectories(std::string(ParentOf(path)));
      WriteAll(Open(path, O_WRONLY | O_CREAT | O_EXCL, 0600).get(), rule.content, path);
    } else if (rule.backing == Backing::kEmpty) {
      MakeDirectories(path);
    } else if (rule.backing == Backing::kOtherPath && rule.kind == NodeKind::kSymlink) {
      // It lies directly in a cache, where an earlier launch may have left anything.
      if (ReadLink(path) == rule.content) continue;
      unlink(path.c_str());
      if (symlink(rule.content.c_str(), path.c_str()) == -1 && errno != EEXIST) {
        ThrowErrno("link", path);
      }
    }
  }
}

}  // namespace agentjail
