#pragma once

#include <chrono>
#include <string_view>
#include <vector>

// Where each agent keeps its login, and how its processes keep out of each other's way.
namespace agentjail::agents {

struct AgentLock {
  enum class Kind {
    kWrite,    // A directory that exists while `file` is rewritten.
    kRenewal,  // The same, from reading the login in `file` until the new one is stored.
    kFlock,    // A file that is locked with flock(2) while `file` is rewritten.
  };

  std::string_view agent;
  std::string_view name;  // Beside `file`.
  std::string_view file;
  Kind kind = Kind::kWrite;
  std::chrono::seconds stale{10};  // A holder touches its directory more often than this.
};

std::vector<AgentLock> LocksOf(std::string_view agent);

// Entries of the state directory.
std::vector<std::string_view> LoginsOf(std::string_view agent);
bool IsLogin(std::string_view agent, std::string_view name);

// Whether the agent spends its refresh token at `host`, under a kRenewal lock.
bool RenewsLoginAt(std::string_view agent, std::string_view host);

}  // namespace agentjail::agents
