#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace agentjail {

inline constexpr char kBypassKind[] = "bypass";
inline constexpr char kServerKind[] = "server";
inline constexpr char kHostKind[] = "host";
inline constexpr char kToolKind[] = "tool";

inline constexpr std::chrono::seconds kDefaultPatience = std::chrono::minutes(5);

// The files that decide what a command does, and that its sandbox can write.
struct Dependencies {
  std::map<std::string, std::string> digests;  // By path.
  bool complete = true;                        // False if the search reached its bound.
};

// What a person is asked.
struct ApprovalRequest {
  std::string kind;
  std::string subject;  // One printable line, which no different request has.
  std::vector<std::string> argv;
  std::string directory;
  std::string program;
  std::string reason;
  std::vector<std::string> warnings;
  Dependencies dependencies;
  std::chrono::seconds patience = kDefaultPatience;
};

}  // namespace agentjail
