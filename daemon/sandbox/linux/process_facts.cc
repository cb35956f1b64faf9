#include "daemon/sandbox/process_facts.h"

#include <cstdlib>

#include "base/files.h"
#include "base/text.h"
#include "daemon/host/local_host.h"

namespace agentjail {
namespace {

// Empty if the process has ended, or is somebody else's.
std::string ReadProcFile(const std::string& name) {
  try {
    return ReadFile("/proc/" + name, 16 << 20).value_or("");
  } catch (const std::runtime_error&) {
    return "";
  }
}

pid_t ToProcessId(std::string_view text) {
  return static_cast<pid_t>(std::strtol(std::string(text).c_str(), nullptr, 10));
}

}  // namespace

std::string StartStampOf(pid_t pid) {
  constexpr size_t kStartTimeField = 19;  // Counted from the state, which follows the name.
  static const std::string boot(Trim(ReadProcFile("sys/kernel/random/boot_id")));
  const std::string status = ReadProcFile(std::to_string(pid) + "/stat");
  const auto fields = Split(Trim(std::string_view(status).substr(status.rfind(')') + 1)), ' ');
  if (fields.size() <= kStartTimeField) return "";
  return boot + "+" + std::string(fields[kStartTimeField]);
}

std::vector<pid_t> ChildrenOf(pid_t pid) {
  std::vector<pid_t> children;
  const std::string tasks = std::to_string(pid) + "/task/";
  for (const DirectoryEntry& task : ListDirectory("/proc/" + tasks, SIZE_MAX)) {
    const std::string list = ReadProcFile(tasks + task.name + "/children");
    for (const std::string_view word : Split(list, ' ')) {
      if (const pid_t child = ToProcessId(word); child > 0) children.push_back(child);
    }
  }
  return children;
}

std::map<std::string, pid_t> FindUsersOf(const std::set<std::string>& ids) {
  std::map<std::string, pid_t> users;
  if (ids.empty()) return users;
  const std::optional<std::string> own_mounts = ReadLink("/proc/self/ns/mnt");
  for (const DirectoryEntry& entry : ListDirectory("/proc", SIZE_MAX)) {
    const pid_t pid = ToProcessId(entry.name);
    const auto mounts = pid > 0 ? ReadLink("/proc/" + entry.name + "/ns/mnt") : std::nullopt;
    if (!mounts) continue;
    std::string text =
        ReadProcFile(entry.name + "/environ") + ReadProcFile(entry.name + "/cmdline");
    if (mounts != own_mounts) text += ReadProcFile(entry.name + "/mountinfo");
    for (const std::string& id : ids) {
      if (text.find("/run/" + id) != text.npos ||
          text.find("AGENTJAIL_SESSION=" + id) != text.npos) {
        users.emplace(id, pid);
      }
    }
  }
  return users;
}

}  // namespace agentjail
