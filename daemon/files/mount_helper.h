#pragma once

#include <string>
#include <vector>

#include "base/unique_fd.h"
#include "proto/spec.pb.h"

namespace agentjail {

// Runs `agentjail mount-helper`; client/launcher/linux/mount_helper.h has its descriptors.
class MountHelper {
 public:
  // Holds the program open: the path may later name another version.
  explicit MountHelper(const std::string& program_directory);

  // Waits for it. Throws with its message if it fails.
  void Run(const v1::MountJob& job, const std::vector<int>& descriptors) const;

 private:
  UniqueFd program_;
};

}  // namespace agentjail
