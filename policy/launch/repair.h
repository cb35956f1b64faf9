#pragma once

#include <set>
#include <string>

#include "policy/launch/mount_plan.h"

namespace agentjail {

// Whether a change to `path` from outside can undo or outdate a mount of `plan`.
bool Disturbs(const MountPlan& plan, const std::string& path);

// The mounts that bring a running sandbox back in line with its rules, after the `changed` paths
// were made, replaced or removed. `plan` is the launch's.
v1::MountJob PlanRepair(const Spec& spec, const MountPlan& plan, const Host& host,
                        const std::set<std::string>& changed);

// A trigger that was absent at launch, where the sandbox can make it. It is watched, not mounted:
// a checkout that brings one must not fail half-way.
bool IsAbsentTrigger(const FileRules& files, const PathRule& rule);

}  // namespace agentjail
