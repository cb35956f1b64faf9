#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/ctl/cloud/cluster.h"
#include "client/ctl/pod/frames.h"

namespace agentjail::cloud {

// The size of this process's terminal, if its input and output are one.
std::optional<v1::PodWindow> OwnWindow();

// A connection to a pod's first process.
class PodLink {
 public:
  PodLink(const Cluster& cluster, const std::string& pod);

  v1::PodFrame Ask(const v1::PodFrame& request);
  v1::PodFrame Receive();

  // Joins the standard streams to the command's. Returns its exit status, or nothing if the user
  // detached; throws UserError if the connection is lost.
  std::optional<int> Attach(bool in_terminal);

 private:
  const Cluster& cluster_;
  std::unique_ptr<Process> kubectl_;
  pod::FrameReader frames_;
};

}  // namespace agentjail::cloud
