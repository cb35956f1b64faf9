#pragma once

#include <functional>

#include "base/unique_fd.h"
#include "client/launcher/linux/supervisor/socket_calls.h"
#include "proto/spec.pb.h"

// Without namespaces, a sandbox has two processes above its command. The launcher's own stands in
// for the command. Its child, the supervisor, answers the system calls that the filter holds back,
// adopts orphans, and ends them all when the command or the launcher ends.
namespace agentjail::supervisor {

// Returns in the command's process, after `confine` ran there and returned the filter's listener.
// `before_fork` runs in the supervisor.
void ContinueSupervised(const v1::Confinement& confinement, RelayPort relay,
                        const std::function<void()>& before_fork,
                        const std::function<UniqueFd()>& confine);

// The same inside a supervised sandbox, whose supervisor then enforces `confinement` as well.
void ContinueNarrowed(const v1::Confinement& confinement, const std::function<void()>& confine);

}  // namespace agentjail::supervisor
