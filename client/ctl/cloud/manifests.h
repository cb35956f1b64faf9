#pragma once

#include "client/ctl/cloud/remote_session.h"
#include "proto/cloud.pb.h"

// The Kubernetes objects of a session. Its claim owns the others.
namespace agentjail::cloud {

Json ClaimManifest(const Record& record, const std::string& storage_class);

// The policy, and the credentials that it sends along.
Json SecretManifest(const RemoteSession& session, const v1::CloudPlan& plan);
Json LoginManifest(const RemoteSession& session, const v1::CloudLaunch::Login& login);
Json NetworkPolicyManifest(const RemoteSession& session, const v1::Egress& egress);

// Its managed layers are those of the latest launch, of this machine and of the cluster.
Json PodManifest(const RemoteSession& session, const v1::CloudPlan& plan, const Survey& survey);

}  // namespace agentjail::cloud
