#pragma once

#include <span>
#include <string>
#include <string_view>

#include "daemon/daemon.h"
#include "policy/config/layer.h"
#include "policy/host.h"
#include "policy/spec.h"
#include "proto/cloud.pb.h"

// What a remote session takes along from this machine.
namespace agentjail {

class AuditSink;

namespace cloud {

// Throws UserError if a layer is broken, or the launch cannot be made remote.
v1::CloudPlan MakePlan(Daemon& daemon, const v1::CloudQuery& query);

// The parts of a plan. In each `spec`, the policy includes the cluster's layers.

// How this machine's paths are spelt in a pod.
struct Relocation {
  std::string home;
  std::string project;
  std::string remote_project;

  std::string Move(const std::string& path) const;
};

// One file that says what the layers below the managed ones come to. `notices` names what is lost.
std::string PortableUserPolicy(std::span<const PolicyLayer> layers, const Relocation& relocation,
                               v1::CloudLaunch& launch);
std::string PortableManagedPolicy(const PolicyLayer& layer, const Relocation& relocation);

// The limits of every pod.
std::string PodPolicy();

void AddVariables(Spec spec, v1::CloudLaunch& launch);
void AddCredentials(Spec spec, const Host& host, AuditSink& audit, v1::CloudLaunch& launch);
void AddAgentLogin(const Spec& spec, const Host& host, v1::CloudLaunch& launch);
v1::Egress PlanEgress(const Spec& spec);

inline void Put(google::protobuf::RepeatedPtrField<v1::NamedText>* list, std::string_view name,
                std::string_view text) {
  v1::NamedText& item = *list->Add();
  item.set_name(std::string(name));
  item.set_text(std::string(text));
}

}  // namespace cloud
}  // namespace agentjail
