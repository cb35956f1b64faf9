#pragma once

#include <string>
#include <string_view>

#include "policy/spec.h"

// For the tiers that mount nothing. There a path can show only itself, so what the sandbox has of
// its own lies in agentjail's state directory, and variables lead to it.
namespace agentjail {

namespace v1 {
class Confinement;
}

// The source of the rules that add to the trusted certificates.
inline constexpr char kTrustSource[] = "the sandbox's trusted certificates";

// Moves the requested files and sockets that stand in for others to places of their own.
void MoveStandIns(Spec& spec);

// Sets the grants and the supervision of the landlock tier.
void DescribeSupervision(const Spec& spec, v1::Confinement& confinement);

// A rule that hides something inside a writable directory, or null. The supervisor must then serve
// reads too, and new programs beside the secret cannot run.
const PathRule* SecretAmongWritable(const FileRules& files, std::string_view beneath = "/");

}  // namespace agentjail
