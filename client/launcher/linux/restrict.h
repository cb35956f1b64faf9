#pragma once

#include "base/unique_fd.h"
#include "proto/spec.pb.h"

// The steps after which a process can no longer change its sandbox.
namespace agentjail {

// Also sets no_new_privs, which Landlock and seccomp require.
void DropCapabilities();
void RestrictPaths(const v1::Confinement& confinement);

// Inherited descriptors keep their access. Only pipes stay, for make's job server and `<(...)`.
void CloseInheritedDescriptors();

// Returns the filter's notification descriptor, if it has one.
UniqueFd InstallSyscallFilter(const v1::Confinement& confinement);

}  // namespace agentjail
