#pragma once

#include "policy/files/judge_path.h"
#include "policy/files/resolve.h"
#include "tests/unit/fake_host.h"

namespace agentjail {

// A small machine in memory, and a launch in /home/dev/shop on it.
struct Machine {
  Machine() {
    for (const char* directory : {"/usr/bin", "/etc", "/run", "/tmp", "/srv",
                                  "/home/dev/shop/.git/hooks", "/home/dev/.agentjail"}) {
      host.AddDirectory(directory);
    }
    for (const char* file :
         {"/home/dev/.ssh/id_rsa", "/home/dev/shop/.git/config", "/home/dev/shop/.git/HEAD"}) {
      host.AddFile(file);
    }
  }

  const Spec& Resolve() {
    spec.policy = std::make_shared<Policy>(policy);
    spec.files = {};
    spec.notices.clear();
    ResolveFiles(spec, host);
    return spec;
  }

  Access AccessTo(const std::string& path) const {
    if (JudgePath(spec, host, path, Access::kWrite).allowed) return Access::kWrite;
    return JudgePath(spec, host, path, Access::kRead).allowed ? Access::kRead : Access::kNone;
  }

  FakeHost host;
  Policy policy;
  Spec spec{.id = "test",
            .tier = Tier::kFull,
            .landlock_abi = 9,
            .uid = FakeHost::kUid,
            .home = "/home/dev",
            .state_directory = "/home/dev/.agentjail",
            .program_directory = "/usr/bin",
            .directory = "/home/dev/shop",
            .project = "/home/dev/shop"};
};

}  // namespace agentjail
