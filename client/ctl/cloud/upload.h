#pragma once

#include <string>

#include "client/ctl/cloud/remote_session.h"
#include "proto/cloud.pb.h"

namespace agentjail::cloud {

// Makes `copy` of what goes along, and says what does not.
void StageProject(const v1::CloudLaunch& launch, const std::string& copy);

void UploadProject(const Cluster& cluster, const Record& record, const std::string& copy);

}  // namespace agentjail::cloud
