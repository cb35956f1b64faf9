#pragma once

#include <functional>
#include <string>

#include "daemon/daemon.h"
#include "proto/cloud.pb.h"

// Which of a project's files travel to and from a pod.
namespace agentjail::cloud {

v1::CloudFiles FindIgnored(const Daemon& daemon, const std::string& project);
v1::CloudFiles Stage(const Daemon& daemon, const v1::CloudFiles& request,
                     const std::function<bool()>& abandoned);

}  // namespace agentjail::cloud
