#pragma once

#include <string>
#include <vector>

#include "client/ctl/commands.h"
#include "proto/session.pb.h"

namespace agentjail::ctl {

// `session diff` and `session apply`, with their flags.
struct Reviewer {
  enum Action { kDiff, kApply, kUndo };

  // `fetched` is empty for a local session. Returns the exit status.
  int Run(const Options& options, Action action, const std::string& name,
          const v1::FetchedSession& fetched) const;

  bool all = false;
  bool ignored = false;
  bool stat = false;
  bool raw = false;
  bool dry_run = false;
  std::string conflicts = "stop";
};

// What deleting a session would lose.
struct Unapplied {
  static Unapplied Find(const Options& options, const std::string& name,
                        const v1::FetchedSession& fetched);
  static Unapplied Unknown(const std::string& reason);

  void Print() const;

  std::vector<std::string> lines;
  std::string clause;  // For the question.
};

}  // namespace agentjail::ctl
