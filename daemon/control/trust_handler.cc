#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/sources.h"
#include "daemon/config/trust.h"
#include "daemon/control/handlers.h"
#include "daemon/sandbox/sandboxes.h"
#include "policy/config/settings.h"

namespace agentjail {
namespace {

// Empty if the file cannot be read.
std::string HashOfFile(const std::string& path) {
  try {
    const auto bytes = Inputs().Read(path, path);
    return bytes ? ContentHash(*bytes) : "";
  } catch (const UserError&) {
    return "";
  }
}

v1::TrustReply::File& AddTrustFile(v1::TrustReply& reply, const std::string& path,
                                   const std::string& hash, const TrustRecords& records) {
  const auto record = records.find(path);
  v1::TrustReply::File& file = *reply.add_files();
  file.set_path(path);
  file.set_sha256(hash);
  file.set_state(record == records.end()  ? "untrusted"
                 : hash.empty()           ? "missing"
                 : hash == record->second ? "ok"
                                          : "changed");
  return file;
}

// The grants and the hash come from one reading, so what is shown is what gets trusted.
v1::TrustReply ReviewTrust(Daemon& daemon, const v1::Context& context) {
  const std::string project = ProjectOf(daemon, context);
  const PolicySources sources = daemon.policies.Sources(context, project);
  const Settings settings(sources.layers, daemon.home);
  const TrustRecords records = ReadTrustRecords(daemon.home);
  const auto candidates = MakePolicyRequest(context, project, daemon.home).project_files;
  v1::TrustReply reply;
  for (const PolicySources::File& source : sources.files) {
    if (std::ranges::count(candidates, source.path) == 0) continue;
    v1::TrustReply::File& file = AddTrustFile(reply, source.path, source.sha256, records);
    for (const Grant& grant : settings.grants()) {
      if (grant.file != AbbreviateHome(source.path, daemon.home)) continue;
      v1::PolicyValue& value = *file.add_grants();
      value.set_key(grant.key);
      value.set_value(grant.value);
      value.set_source(grant.source);
    }
  }
  if (reply.files().empty()) {
    throw UserError(project + " has no project policy, .agentjail/policy.yaml; to start one: " +
                    "agentjailctl policy init --project");
  }
  return reply;
}

v1::TrustReply GrantTrust(Daemon& daemon, const v1::TrustRequest& request) {
  if (request.sha256().empty() || HashOfFile(request.file()) != request.sha256()) {
    throw UserError(request.file() + " changed while you were reviewing it; run the command again");
  }
  RecordTrust(daemon, request.file(), request.sha256());
  daemon.sandboxes.ReloadPolicies();
  v1::TrustReply reply;
  AddTrustFile(reply, request.file(), request.sha256(), ReadTrustRecords(daemon.home));
  return reply;
}

v1::TrustReply RevokeTrust(Daemon& daemon, const v1::TrustRequest& request) {
  const v1::Context& context = request.context();
  auto paths = MakePolicyRequest(context, ProjectOf(daemon, context), daemon.home).project_files;
  TrustRecords records = ReadTrustRecords(daemon.home);
  v1::TrustReply reply;
  for (const std::string& path : paths) {
    if (records.erase(path) == 0) continue;
    daemon.audit.Record(
        {.kind = "policy", .verdict = "allow", .rule = "policy/untrusted", .subject = path});
    AddTrustFile(reply, path, HashOfFile(path), records);
  }
  if (reply.files().empty()) return reply;
  WriteTrustRecords(daemon.home, records);
  daemon.sandboxes.ReloadPolicies();
  return reply;
}

}  // namespace

void RecordTrust(Daemon& daemon, const std::string& path, const std::string& sha256) {
  TrustRecords records = ReadTrustRecords(daemon.home);
  records[path] = sha256;
  daemon.audit.Record({.kind = "policy",
                       .verdict = "allow",
                       .rule = "policy/trusted",
                       .subject = path,
                       .details = {{"sha256", sha256}}});
  WriteTrustRecords(daemon.home, records);
}

v1::TrustReply HandleTrust(Daemon& daemon, const v1::TrustRequest& request) {
  if (request.operation() == v1::TrustRequest::REVIEW)
    return ReviewTrust(daemon, request.context());
  if (request.operation() == v1::TrustRequest::GRANT) return GrantTrust(daemon, request);
  if (request.operation() == v1::TrustRequest::REVOKE) return RevokeTrust(daemon, request);
  const TrustRecords records = ReadTrustRecords(daemon.home);
  v1::TrustReply reply;
  for (const auto& [path, hash] : records) AddTrustFile(reply, path, HashOfFile(path), records);
  return reply;
}

}  // namespace agentjail
