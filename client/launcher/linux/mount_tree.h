#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "proto/spec.pb.h"

namespace agentjail {

using MountSteps = google::protobuf::RepeatedPtrField<v1::MountStep>;

// Opens directories beneath a root, following no link: the daemon's paths are canonical, so a link
// on the way means that someone swapped it in. Steps come sorted, so the last one is kept.
class DirectoryOpener {
 public:
  explicit DirectoryOpener(UniqueFd root = {}) : root_(std::move(root)) {}

  int root() const { return root_.get(); }
  int Open(std::string_view directory);
  void Forget() { last_.reset(); }

 private:
  UniqueFd root_;
  UniqueFd last_;
  std::string last_path_;
};

// The sandbox's file tree. It is stacked on top of the host's, which stays in the namespace
// untouched and out of reach: the source of every bind, then and later.
class MountTree {
 public:
  // Builds the tree and makes it this process's root. Every tmpfs is still writable.
  explicit MountTree(const MountSteps& steps);

  // Takes up the tree that is this process's root.
  explicit MountTree(UniqueFd host_root);

  // Makes read-only what must be.
  void Seal();
  void Repair(const v1::MountJob::Change& change);

  int host_root() const { return host_.root(); }
  int root() const { return inside_.root(); }

 private:
  void Apply(const v1::MountStep& step);
  void Attempt(const v1::MountStep& step);
  UniqueFd MakeMount(const v1::MountStep& step);
  void MakeNode(const v1::MountStep& step, int parent, const std::string& name);
  void Pin(const std::string& path);
  void Clear(const std::string& path);
  int ParentToWriteIn(std::string_view path);

  DirectoryOpener host_;
  DirectoryOpener inside_;
  std::vector<UniqueFd> unsealed_;
  bool rebuilding_ = false;
  UniqueFd unlocked_parent_;
};

}  // namespace agentjail
