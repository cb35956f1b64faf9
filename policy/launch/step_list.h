#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "policy/spec.h"
#include "proto/spec.pb.h"

namespace agentjail {

// Nodes in the sandbox that masks and generated files are bound from.
inline constexpr char kFileMask[] = "/dev/agentjail/denied";
inline constexpr char kDirectoryMask[] = "/dev/agentjail/denied.d";
inline constexpr char kTextPrefix[] = "/dev/agentjail/text-";

// Appends mount steps. Each call returns its step, for the rarer fields.
class StepList {
 public:
  explicit StepList(std::vector<v1::MountStep>& steps) : steps_(steps) {}

  v1::MountStep& Add(v1::MountStep::Kind kind, std::string_view path, uint32_t mode = 0);
  v1::MountStep& Bind(std::string_view path, std::string_view source, bool writable);
  v1::MountStep& BindInside(std::string_view path, std::string_view source);
  v1::MountStep& Tmpfs(std::string_view path, uint32_t mode, bool writable);
  v1::MountStep& File(std::string_view path, std::string_view content, uint32_t mode);
  v1::MountStep& Symlink(std::string_view path, std::string_view target);

  // /dev and /proc. `root_is_empty` says that the tree starts as a tmpfs.
  void AddKernelDirectories(const Spec& spec, bool root_is_empty);

 private:
  void AddDevices(const Spec& spec);

  std::vector<v1::MountStep>& steps_;
};

}  // namespace agentjail
