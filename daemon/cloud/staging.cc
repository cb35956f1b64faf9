#include "daemon/cloud/staging.h"

#include <set>

#include "base/session_names.h"
#include "daemon/sessions/copy.h"
#include "daemon/sessions/workspace.h"

namespace agentjail::cloud {

v1::CloudFiles FindIgnored(const Daemon& daemon, const std::string& project) {
  sessions::Workspace workspace({.home = daemon.home,
                                 .directory = FetchedDirectory(daemon.state_directory, ".survey"),
                                 .origin = project,
                                 .work = project,
                                 .project = project},
                                sessions::DescribeBase(project));
  v1::CloudFiles found;
  workspace.work.Walk("", [&](const std::string& path, const struct stat& status) {
    if (sessions::NameOf(path) == ".git") return false;
    const bool ignored = workspace.IsIgnored(path, S_ISDIR(status.st_mode));
    if (ignored) found.add_ignored(path);
    return !ignored;
  });
  return found;
}

v1::CloudFiles Stage(const Daemon& daemon, const v1::CloudFiles& request,
                     const std::function<bool()>& abandoned) {
  v1::CloudFiles staged = FindIgnored(daemon, request.project());
  std::set<std::string> left_out(request.left_out().begin(), request.left_out().end());
  left_out.insert(staged.ignored().begin(), staged.ignored().end());
  const sessions::ProjectCopy copy =
      sessions::CopyProject(daemon.host, request.project(), request.copy(), abandoned, left_out);
  staged.mutable_unreadable()->Add(copy.unreadable.begin(), copy.unreadable.end());
  return staged;
}

}  // namespace agentjail::cloud
