#include "daemon/files/mount_helper.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/host/processes.h"

namespace agentjail {

MountHelper::MountHelper(const std::string& program_directory)
    : program_(Open(JoinPath(program_directory, "agentjail"), O_RDONLY)) {}

void MountHelper::Run(const v1::MountJob& job, const std::vector<int>& descriptors) const {
  const UniqueFd input = MemoryFile(job.SerializeAsString());
  const UniqueFd output = MemoryFile("");
  std::vector<int> passed = {input.get(), output.get(), output.get()};
  passed.insert(passed.end(), descriptors.begin(), descriptors.end());
  passed.push_back(program_.get());
  const pid_t helper =
      Spawn({"/proc/self/fd/" + std::to_string(passed.size() - 1), "mount-helper"}, passed);
  int status = 0;
  while (waitpid(helper, &status, 0) == -1) {
    if (errno != EINTR) ThrowErrno("wait for the mount helper");
  }
  if (status == 0) return;
  lseek(output.get(), 0, SEEK_SET);
  throw std::runtime_error("the mount helper failed: " +
                           std::string(Trim(ReadAll(output.get(), 1 << 20, "its message"))));
}

}  // namespace agentjail
