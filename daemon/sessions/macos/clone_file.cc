#include "daemon/sessions/clone_file.h"

#include <copyfile.h>
#include <fcntl.h>
#include <sys/clonefile.h>

#include "base/error.h"

namespace agentjail::sessions {

UniqueFd CloneFile(int from, const struct stat&, int directory, const std::string& name) {
  if (fclonefileat(from, directory, name.c_str(), 0) == 0) {
    return UniqueFd(Check(openat(directory, name.c_str(), O_RDONLY | O_CLOEXEC), "open", name));
  }
  UniqueFd to(Check(openat(directory, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                    "create", name));
  Check(fcopyfile(from, to.get(), nullptr, COPYFILE_DATA), "copy", name);
  return to;
}

}  // namespace agentjail::sessions
