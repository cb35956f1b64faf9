#include "base/error.h"
#include "client/ctl/session/backend.h"

namespace agentjail::ctl {

std::unique_ptr<SessionBackend> MakeCloudBackend(const Options&) {
  throw UserError("there is no such local session, and this build has no remote ones");
}

}  // namespace agentjail::ctl
