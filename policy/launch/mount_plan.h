#pragma once

#include <set>
#include <string>
#include <vector>

#include "policy/host.h"
#include "policy/spec.h"
#include "proto/spec.pb.h"

namespace agentjail {

// How the kernel is made to enforce Spec::files.
struct MountPlan {
  using Paths = std::set<std::string, std::less<>>;

  std::vector<v1::MountStep> steps;  // Parents first; pins last.

  // What the daemon must watch, since a change from outside undoes or outdates a mount.
  Paths guarded;   // Carve-outs and masks in the host's directories, present or not.
  Paths mirrored;  // Directories that are rebuilt in a tmpfs, entry by entry.
  Paths bound;     // Single files in any other tmpfs.
  Paths copied;    // Files that the sandbox gets a copy of, to be saved back.
};

MountPlan PlanMounts(const Spec& spec, const FileRules& files, const Host& host);

// Inside another sandbox the tree must keep its shape, or that one's Landlock rules would no longer
// lie on the way to a file. Landlock alone then hides what is not granted.
bool HidesByLandlock(const Spec& spec);

}  // namespace agentjail
