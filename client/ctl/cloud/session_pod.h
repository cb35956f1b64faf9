#pragma once

#include <functional>
#include <optional>

#include "client/ctl/cloud/remote_session.h"
#include "client/ctl/commands.h"
#include "proto/cloud.pb.h"

namespace agentjail::cloud {

// What every command on a remote session starts from.
struct Situation {
  // With an empty name it surveys all sessions. A `query` with a command gets a plan of the launch.
  Situation(const ctl::Options& options, const std::string& name, v1::CloudQuery query = {});

  // Throws UserError unless it exists and is whole.
  RemoteSession& Require(const std::string& name);

  Cluster cluster;
  Survey survey;
  v1::CloudPlan plan;
};

v1::CloudPlan AskForPlan(const v1::CloudQuery& query);

// Returns once the session's pod runs. If it had to be made and does not come to run, it is
// removed.
void EnsurePod(const Situation& situation, RemoteSession& session);

// Calls `read` while the pod runs, and ends the pod afterwards if nothing else needs it. If the
// session's command ends just then, `read` is called again in a new pod.
void WithPod(const Situation& situation, RemoteSession& session, const std::function<void()>& read);

}  // namespace agentjail::cloud
