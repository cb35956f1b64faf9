#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentjail::agents {

// Keeps, in agentjail's state directory, what one sandbox's agent wrote and could not be saved.
class UnsavedFiles {
 public:
  UnsavedFiles(std::string_view scratch_directory, const std::string& sandbox);

  // Both return where it is kept. `name` is relative.
  std::string KeepText(const std::string& name, std::string_view text) const;
  std::string KeepEntry(const std::string& name, const std::string& path) const;

  // For the next launch.
  void LeaveNotice(const std::string& notice) const;

 private:
  std::string NumberedPath(const std::string& name, int number) const;

  std::string directory_;
};

// What earlier sandboxes left to be told. Each notice is returned once.
std::vector<std::string> TakeUnsavedNotices(const std::string& state_directory);

}  // namespace agentjail::agents
