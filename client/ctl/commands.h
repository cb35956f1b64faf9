#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/ctl/control_client.h"

// What each command does, once its arguments are read. Each returns the exit status.
namespace agentjail::ctl {

struct Options {
  Scope scope;
  bool json = false;
};

int ShowStatus(const Options& options);
int RunDoctor(const Options& options);
int StartDaemon(const Options& options);
int StopDaemon(const Options& options, bool force = false);
int RestartDaemon(const Options& options);
int ShowDaemon(const Options& options);

struct AuditOptions {
  std::string since;
  std::string until;
  std::vector<std::string> kinds;
  std::vector<std::string> verdicts;
  std::string session;
  std::string tool;
  std::string rule;
  std::string text;
  uint32_t latest = 0;
  bool follow = false;
  bool verbose = false;
  bool bodies = false;
  bool csv = false;
  bool summary = false;
  bool cloud = false;
};
void WarnOfUnknownSession(ControlClient& client, const std::string& session);
int ShowAudit(const Options& options, const AuditOptions& audit);
int ShowAuditRow(const Options& options, int64_t id);
int VerifyAudit(const Options& options);

struct Question {
  v1::WhyRequest::Question kind = v1::WhyRequest::RUN;
  std::string subject;
  std::string agent;
};
int AskWhy(const Options& options, const Question& question);

// With no subject, tries each line of standard input. Any verdict is a success.
int Try(const Options& options, Question question);

int ShowPolicy(const Options& options, const std::string& prefix);
int CheckPolicy(const Options& options, const std::vector<std::string>& files, bool managed);
int SuggestGrants(const Options& options, const AuditOptions& audit);
int ReplayPolicy(const Options& options, const AuditOptions& audit, const std::string& draft);
int PrintSchema();
int ListRules(const Options& options);
int ListServers(const Options& options);
int EditPolicy(const Options& options, v1::PolicyEdit edit, bool yes);

// `directory` is the project's, or empty for the current one.
int Trust(const Options& options, const std::string& directory, bool yes);
int Untrust(const Options& options, const std::string& directory);
int ListTrust(const Options& options);

}  // namespace agentjail::ctl
