#include "policy/files/session_view.h"

#include "base/path.h"
#include "base/session_names.h"

namespace agentjail {

bool ShowsSessionCopy(const Spec& spec) {
  return !spec.session.empty() && HasMounts(spec.tier) && spec.enclosing.empty();
}

std::string MovePath(std::string_view path, std::string_view from, std::string_view to) {
  if (from.empty() || !Contains(from, path)) return std::string(path);
  return std::string(to).append(path.substr(from.size()));
}

std::string OnHost(const Spec& spec, std::string_view path) {
  if (!ShowsSessionCopy(spec)) return std::string(path);
  return MovePath(path, spec.project, SessionCopy(spec.state_directory, spec.session));
}

std::string SessionAgentState(const Spec& spec, std::string_view entry) {
  if (spec.session.empty()) return "";
  return JoinPath(SessionDirectory(spec.state_directory, spec.session),
                  "agent/" + spec.agent + "/" + std::string(entry));
}

SessionHost::SessionHost(const Host& host, const Spec& spec) : host_(host) {
  if (!ShowsSessionCopy(spec)) return;
  project_ = spec.project;
  copy_ = OnHost(spec, spec.project);
}

Node SessionHost::Stat(const std::string& path) const {
  return host_.Stat(MovePath(path, project_, copy_));
}

std::string SessionHost::LinkTarget(const std::string& path) const {
  return host_.LinkTarget(MovePath(path, project_, copy_));
}

std::vector<DirectoryEntry> SessionHost::List(const std::string& directory, size_t limit) const {
  return host_.List(MovePath(directory, project_, copy_), limit);
}

std::optional<std::string> SessionHost::Read(const std::string& path, size_t limit) const {
  if (project_.empty()) return host_.Read(path, limit);
  // A link on the way means what it means inside.
  return host_.Read(MovePath(ResolvePath(*this, path).path, project_, copy_), limit);
}

NameMatches SessionHost::Find(const NameSearch& search) const {
  NameSearch moved = search;
  moved.root = MovePath(search.root, project_, copy_);
  NameMatches matches = host_.Find(moved);
  if (moved.root == search.root) return matches;
  for (std::string& path : matches.paths) path = MovePath(path, copy_, project_);
  return matches;
}

}  // namespace agentjail
