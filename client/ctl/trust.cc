#include "base/error.h"
#include "base/path.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"

namespace agentjail::ctl {
namespace {

v1::TrustRequest TrustRequestFor(const Options& options, v1::TrustRequest::Operation operation,
                                 const std::string& place) {
  v1::TrustRequest request;
  request.set_operation(operation);
  v1::Context& context = *request.mutable_context() = MakeContext(options.scope);
  std::string directory = NormalizePath(JoinPath(context.directory(), place));
  // `trust list` prints the files, so those are taken too.
  if (directory.ends_with("/.agentjail/policy.yaml"))
    directory = std::string(ParentOf(ParentOf(directory)));
  context.set_directory(directory);
  return request;
}

void PrintTrustJson(const v1::TrustReply& reply) {
  Json files = Json::array();
  for (const auto& file : reply.files()) {
    Json grants = Json::array();
    for (const auto& grant : file.grants()) {
      grants.push_back(
          {{"key", grant.key()}, {"value", grant.value()}, {"source", grant.source()}});
    }
    files.push_back({{"path", file.path()},
                     {"sha256", file.sha256()},
                     {"state", file.state()},
                     {"grants", grants}});
  }
  PrintJson({{"files", files}});
}

void ShowGrants(const v1::TrustReply::File& file) {
  PrintLine(ShortPath(file.path()) + (file.grants().empty() ? " loosens nothing." : " adds:"));
  std::vector<TableRow> table;
  for (const auto& grant : file.grants()) {
    table.push_back({grant.key(), grant.value(),
                     "line " + grant.source().substr(grant.source().rfind(':') + 1)});
  }
  PrintTable(table, "  ");
}

}  // namespace

int Trust(const Options& options, const std::string& directory, bool yes) {
  ControlClient client;
  v1::TrustRequest request = TrustRequestFor(options, v1::TrustRequest::REVIEW, directory);
  v1::TrustReply review = client.Trust(request);
  request.set_operation(v1::TrustRequest::GRANT);
  bool declined = false;
  for (v1::TrustReply::File& file : *review.mutable_files()) {
    if (!options.json) ShowGrants(file);
    // With --json nothing is shown before the end, so there is nothing to say yes to.
    if (file.state() != "ok" && !yes && (options.json || !Confirm("Trust it?"))) {
      Warn(ShortPath(file.path()) + " is not trusted; answer y, or pass --yes");
      declined = true;
      continue;
    }
    if (file.state() != "ok") {
      request.set_file(file.path());
      request.set_sha256(file.sha256());
      client.Trust(request);
      file.set_state("ok");
    }
    if (!options.json) PrintLine("Trusted until the file changes.");
  }
  if (options.json) PrintTrustJson(review);
  return declined ? 1 : 0;
}

int Untrust(const Options& options, const std::string& directory) {
  const v1::TrustReply reply =
      ControlClient().Trust(TrustRequestFor(options, v1::TrustRequest::REVOKE, directory));
  if (options.json) {
    PrintTrustJson(reply);
    return 0;
  }
  for (const auto& file : reply.files())
    PrintLine(ShortPath(file.path()) + " is no longer trusted");
  if (reply.files().empty()) PrintLine("this project was not trusted");
  return 0;
}

int ListTrust(const Options& options) {
  const v1::TrustReply reply =
      ControlClient().Trust(TrustRequestFor(options, v1::TrustRequest::LIST, ""));
  if (options.json) {
    PrintTrustJson(reply);
    return 0;
  }
  std::vector<TableRow> table;
  for (const auto& file : reply.files()) {
    const char* state = file.state() == "ok"        ? "ok"
                        : file.state() == "missing" ? "MISSING"
                                                    : "CHANGED";
    table.push_back({state, file.path()});
  }
  table.empty() ? PrintLine("no project is trusted") : PrintTable(table);
  return 0;
}

}  // namespace agentjail::ctl
