#pragma once

#include <csignal>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "client/ctl/child.h"

namespace agentjail::ctl {

// A throw-away HOME with fake secrets and a project. A daemon that starts there is its own.
class TrialHome {
 public:
  static constexpr char kSecretVariable[] = "AWS_SECRET_ACCESS_KEY";

  TrialHome();
  TrialHome(const TrialHome&) = delete;
  ~TrialHome();

  // The text of every fake secret.
  const std::string& canary() const { return canary_; }

  // `name` starts at the project, and so "../" at HOME.
  std::string Path(std::string_view name) const;

  // Runs one of our programs in the project, with nothing of the caller's environment.
  Invocation Command(std::vector<std::string> argv) const;

  // Listens at "../notes/service.sock" from the start.
  int service() const { return service_.get(); }

 private:
  void MakeFiles();
  void Remove() const;

  sigset_t callers_mask_ = {};
  std::string canary_;
  std::string home_;
  UniqueFd service_;
};

}  // namespace agentjail::ctl
