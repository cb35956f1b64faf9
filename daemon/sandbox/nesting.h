#pragma once

#include "daemon/files/mount_helper.h"
#include "daemon/sandbox/sandbox.h"

namespace agentjail {

// Builds the tree of permish inside a sandbox, whose Landlock domain forbids it to mount. The
// caller must be in new user and mount namespaces beneath `enclosing_user_namespace`. Every source
// is the caller's own view, whose read-only mounts are locked, so no request can widen anything.
void BuildNestedTree(Sandbox& nested, int enclosing_user_namespace, v1::Confinement& confinement,
                     const MountHelper& helper);

}  // namespace agentjail
