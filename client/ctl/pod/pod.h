#pragma once

#include <string>
#include <string_view>
#include <vector>

// `agentjailctl pod VERB`: all that agentjail does in a remote session's pod. cloud/ calls it.
namespace agentjail::ctl {

inline constexpr std::string_view kPodCommand = "pod";

int RunPodCommand(const std::vector<std::string>& arguments);

}  // namespace agentjail::ctl
