#pragma once

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

namespace v1 {
class Permissions;
}

// Fills `spec.files` for permish, whose workspace is `spec.project`. Throws UserError for a path
// that cannot be granted. `enclosing` is the sandbox that the caller is in, if any.
void ResolvePermishFiles(Spec& spec, const Host& host, const v1::Permissions& permissions,
                         const Spec* enclosing);

}  // namespace agentjail
