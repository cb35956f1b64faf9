#include "daemon/approvals/session_grants.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

namespace agentjail {
namespace {

// One key a line follows.
constexpr std::string_view kSessionGrantsHeader = "agentjail-granted 1\n";

}  // namespace

std::string SessionGrants::PathOf(const std::string& session) const {
  return JoinPath(directory_, session + ".granted");
}

std::set<std::string> SessionGrants::Read(const std::string& session) const try {
  const std::string text = ReadFile(PathOf(session), 16 << 20).value_or("");
  if (!text.starts_with(kSessionGrantsHeader)) return {};
  const auto keys = Split(std::string_view(text).substr(kSessionGrantsHeader.size()), '\n');
  return {keys.begin(), keys.end()};
} catch (const std::exception& error) {
  spdlog::warn("{} must ask again for what it was granted: {}", session, error.what());
  return {};
}

void SessionGrants::Write(const std::string& session, const std::set<std::string>& keys) const {
  MakeDirectories(directory_);
  WriteFileAtomically(PathOf(session),
                      std::string(kSessionGrantsHeader) +
                          Join(std::vector<std::string>(keys.begin(), keys.end()), "\n"));
}

void SessionGrants::Remove(const std::string& session) const { unlink(PathOf(session).c_str()); }

}  // namespace agentjail
