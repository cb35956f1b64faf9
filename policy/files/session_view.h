#pragma once

#include <string>
#include <string_view>

#include "policy/host.h"
#include "policy/spec.h"

// With mounts, a session sees its copy at the project's path. The spec holds paths as the sandbox
// sees them, so whoever looks at a file, or acts on one, asks here where it really is.
namespace agentjail {

bool ShowsSessionCopy(const Spec& spec);

// Where the sandbox's `path` lies on the host.
std::string OnHost(const Spec& spec, std::string_view path);

// The host's files as the sandbox of `spec` sees them.
class SessionHost : public Host {
 public:
  SessionHost(const Host& host, const Spec& spec);

  Node Stat(const std::string& path) const override;
  std::string LinkTarget(const std::string& path) const override;
  std::vector<DirectoryEntry> List(const std::string& directory, size_t limit) const override;
  std::optional<std::string> Read(const std::string& path, size_t limit) const override;
  NameMatches Find(const NameSearch& search) const override;

 private:
  const Host& host_;
  std::string project_;  // Empty if nothing is redirected.
  std::string copy_;
};

// `path`, with `from` at its start replaced by `to`.
std::string MovePath(std::string_view path, std::string_view from, std::string_view to);

// Where a session keeps its own `entry` of the agent's state directory; empty outside a session.
std::string SessionAgentState(const Spec& spec, std::string_view entry);

}  // namespace agentjail
