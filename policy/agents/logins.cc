#include "policy/agents/logins.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace agentjail::agents {
namespace {

using AgentAndName = std::pair<std::string_view, std::string_view>;

// Codex takes no lock for its login: it reads the file again just before it renews.
constexpr AgentLock kAgentLocks[] = {
    {"claude", ".oauth_refresh.lock", ".credentials.json", AgentLock::Kind::kRenewal,
     std::chrono::seconds(60)},
    {"claude", ".storage-write.lock", ".credentials.json", AgentLock::Kind::kWrite,
     std::chrono::seconds(15)},
    {"claude", ".claude.json.lock", ".claude.json"},
    {"copilot", "settings.json.lock", "settings.json", AgentLock::Kind::kFlock},
    {"gemini", "projects.json.lock", "projects.json"},
    {"gemini", "trustedFolders.json.lock", "trustedFolders.json"}};

// Copilot's is among its settings.
constexpr AgentAndName kLoginFiles[] = {
    {"claude", ".credentials.json"},       {"codex", "auth.json"},
    {"codex", ".credentials.json"},        {"gemini", "oauth_creds.json"},
    {"gemini", "gemini-credentials.json"}, {"gemini", "mcp-oauth-tokens.json"}};

constexpr AgentAndName kRenewalHosts[] = {{"claude", "platform.claude.com"},
                                          {"claude", "console.anthropic.com"}};

}  // namespace

std::vector<AgentLock> LocksOf(std::string_view agent) {
  std::vector<AgentLock> locks;
  std::ranges::copy_if(kAgentLocks, std::back_inserter(locks),
                       [&](const AgentLock& lock) { return lock.agent == agent; });
  return locks;
}

std::vector<std::string_view> LoginsOf(std::string_view agent) {
  std::vector<std::string_view> names;
  for (const auto& [owner, name] : kLoginFiles) {
    if (owner == agent) names.push_back(name);
  }
  return names;
}

bool IsLogin(std::string_view agent, std::string_view name) {
  return std::ranges::count(kLoginFiles, AgentAndName{agent, name}) > 0;
}

bool RenewsLoginAt(std::string_view agent, std::string_view host) {
  return std::ranges::count(kRenewalHosts, AgentAndName{agent, host}) > 0;
}

}  // namespace agentjail::agents
