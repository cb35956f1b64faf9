#include "daemon/web/session_views.h"

#include <nlohmann/json.hpp>

#include "daemon/sessions/sessions.h"
#include "proto/session.pb.h"

namespace agentjail::web {
namespace {

constexpr int kMostFilesShown = 500;
constexpr size_t kLongestPatchShown = 256 << 10;

nlohmann::json FileJson(const v1::SessionChanges::File& file) {
  return {{"path", file.path()},
          {"oldPath", file.old_path()},
          {"status", file.status()},
          {"binary", file.binary()},
          {"added", file.added_lines()},
          {"removed", file.removed_lines()},
          {"patch", file.patch().substr(0, kLongestPatchShown)},
          {"cut", file.patch().size() > kLongestPatchShown},
          {"withheld", file.withheld()}};
}

}  // namespace

nlohmann::json SessionsJson(Daemon& daemon) {
  const v1::SessionList list = daemon.sessions.List({});
  nlohmann::json sessions = nlohmann::json::array();
  for (const v1::Session& each : list.sessions()) {
    sessions.push_back({{"id", each.id()},
                        {"name", each.name()},
                        {"state", each.state()},
                        {"project", each.project()}});
  }
  return sessions;
}

nlohmann::json ChangesJson(Daemon& daemon, const std::string& session) {
  v1::SessionReview review;
  review.set_name(session);
  review.set_patch(true);
  const v1::SessionChanges changes = daemon.sessions.Diff(review);
  const int shown = std::min(changes.files_size(), kMostFilesShown);
  nlohmann::json json = {
      {"files", nlohmann::json::array()},
      {"leftOut", changes.files_size() - shown},
      {"commits", nlohmann::json::array()},
      {"notices", std::vector<std::string>(changes.notices().begin(), changes.notices().end())}};
  for (int i = 0; i < shown; ++i) json["files"].push_back(FileJson(changes.files(i)));
  for (const v1::SessionChanges::Commit& commit : changes.commits()) {
    json["commits"].push_back({{"id", commit.id()}, {"subject", commit.subject()}});
  }
  for (const v1::SessionChanges::Ref& ref : changes.refs()) {
    const char* verb = ref.old_id().empty() ? "make " : ref.new_id().empty() ? "delete " : "move ";
    json["notices"].push_back("an apply would " + (verb + ref.name()) +
                              (ref.repository().empty() ? "" : " in " + ref.repository()) +
                              (ref.detail().empty() ? "" : " (" + ref.detail() + ")"));
  }
  return json;
}

}  // namespace agentjail::web
