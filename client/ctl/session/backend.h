#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/ctl/commands.h"
#include "proto/session.pb.h"

namespace agentjail::ctl {

// What `agentjail … --cloud` was given.
struct SessionLaunch {
  std::string name;   // Empty if the user chose none.
  std::string agent;  // Set by `agentjail AGENT`.
  std::vector<std::string> argv;
  std::vector<v1::FlagSetting> settings;
  bool detach = false;
  bool yes = false;
};

// What a review will do with a session's files.
struct Purpose {
  bool needs_files = true;  // An undo does not.
  bool with_ignored = false;
  bool changes_project = false;
};

// A place that keeps sessions. The `session` commands are the same for each. A call that returns
// a number has printed its own output, and the number is the exit status. Failures are UserErrors.
class SessionBackend {
 public:
  virtual ~SessionBackend() = default;

  // Whether a name that no local session has should be tried here. Never throws.
  virtual bool MayHave(const std::string& name) = 0;

  virtual int Launch(const SessionLaunch& launch) = 0;
  virtual int List() = 0;
  virtual int Stop(const std::string& name) = 0;

  // `arguments`, if any, replace the command, or an agent's arguments.
  virtual int Resume(const std::string& name, const std::vector<std::string>& arguments,
                     bool detach) = 0;

  // Asks first, unless `yes`.
  virtual int Delete(const std::string& name, bool yes) = 0;
  virtual int ShowLogs(const std::string& name, bool follow) = 0;

  // An empty name means all.
  virtual int ShowUsage(const std::string& name) = 0;

  // Calls `review` while the session's files are on this machine.
  virtual int WithFiles(const std::string& name, const Purpose& purpose,
                        const std::function<int(const v1::FetchedSession&)>& review) = 0;
};

// What `resume` runs, given the command that was `kept`.
std::vector<std::string> CommandToResume(const std::string& name, const std::string& agent,
                                         const std::vector<std::string>& kept,
                                         std::vector<std::string> arguments, bool detach);

// Prints a session's output by lines, with control characters as escapes.
class LogPrinter {
 public:
  explicit LogPrinter(bool json) : json_(json) {}

  void Add(std::string_view bytes);
  void Finish() const { Print(pending_); }

 private:
  void Print(std::string_view text) const;

  const bool json_;
  std::string pending_;
};

}  // namespace agentjail::ctl
