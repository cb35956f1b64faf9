#pragma once

#include <set>
#include <string>

namespace agentjail {

// What `approve --session` gave each live sandbox, kept where a restarted daemon finds it.
class SessionGrants {
 public:
  explicit SessionGrants(std::string directory) : directory_(std::move(directory)) {}

  // A file that is damaged or from a later version grants nothing, and the user is asked again.
  std::set<std::string> Read(const std::string& session) const;
  void Write(const std::string& session, const std::set<std::string>& keys) const;
  void Remove(const std::string& session) const;

 private:
  std::string PathOf(const std::string& session) const;

  std::string directory_;
};

}  // namespace agentjail
