#pragma once

#include <string>

namespace agentjail {

struct Namespaces {
  bool network = false;
  bool processes = false;  // Takes effect for children.
};

// Enters new user, mount and IPC namespaces, and those asked for. Returns why the kernel refuses,
// with the process unchanged, or "".
std::string Unshare(Namespaces wanted);

// Maps one user and one group to themselves, for the process with that directory in /proc.
void MapIds(const std::string& process, unsigned uid, unsigned gid);

// Does the whole job in a throw-away child, since AppArmor lets `unshare` succeed and refuses what
// follows. Returns the cause of a failure with its remedy, or "".
std::string ProbeNamespaces();

// Whether a failure may come too late for the launcher to turn back, so that it must probe first.
bool NamespacesNeedProbe();

}  // namespace agentjail
