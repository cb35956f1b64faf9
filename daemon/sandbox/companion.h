#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/handover_names.h"
#include "base/unique_fd.h"
#include "policy/spec.h"

namespace agentjail {

class AuditSink;

// What the launcher hands over, by name: each of Spec::listeners, and base/handover_names.h.
using Descriptors = std::map<std::string, UniqueFd, std::less<>>;

// What each step that prepares a launch is given.
struct Preparation {
  Spec& spec;
  const Host& host;
  AuditSink& audit;

  // For this sandbox's own files; a step that needs it makes it. It is removed after the exit.
  std::string scratch_directory;

  // 32 secret bytes. After a restart the daemon prepares each live sandbox again, with `resumed`
  // set and the same seed and scratch directory, so derive from these what the sandbox was told.
  std::string seed;
  bool resumed = false;

  // For --profile-print and `why`: change nothing on disk and run nothing.
  bool describe_only = false;

  // The sandbox's descriptors, which outlast the daemon. Null where there is no sandbox.
  Descriptors* descriptors = nullptr;
};

// A part of the daemon that serves one sandbox for as long as it lives. Calls may come from any
// thread, but never two at once.
class Companion {
 public:
  // Stops serving. The sandbox may live on, if the daemon is restarting.
  virtual ~Companion() = default;

  // The sandbox is confined. Duplicate the descriptors that you keep.
  virtual void Start(const std::shared_ptr<const Spec>& spec, const Descriptors& descriptors) = 0;

  // The policy changed.
  virtual void Update(const std::shared_ptr<const Spec>& /*spec*/) {}

  // Every process of the sandbox is gone. It may never have started.
  virtual void Finish() {}
};

}  // namespace agentjail
