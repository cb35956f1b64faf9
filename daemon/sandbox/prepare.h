#pragma once

#include <string>

#include "daemon/sandbox/sandbox.h"
#include "policy/launch/mount_plan.h"

namespace agentjail {

class FileGuards;
class Network;
class Outside;
class PolicyStore;
class Sessions;

// What a restarted daemon takes from the launch, instead of deciding anew.
struct Resumption {
  std::string project;
  bool unconfined = false;
  FileRules files;
};

// Turns a request into a spec, step by step. Safe to call from any thread.
class Preparer {
 public:
  struct Parts {
    std::string home;
    std::string state_directory;
    std::string program_directory;
    const Host& host;
    AuditSink& audit;
    PolicyStore& policies;
    Network& network;
    FileGuards& guards;
    Outside& outside;
    Sessions& sessions;
  };

  explicit Preparer(Parts parts) : parts_(std::move(parts)) {}

  const Parts& parts() const { return parts_; }

  // Sets the sandbox's spec and companions from its request, ID and seed, and returns the
  // launcher's part. Throws UserError if the launch must not go ahead.
  v1::SandboxSpec Prepare(Sandbox& sandbox, const Resumption* resumption = nullptr) const;

  // For a running sandbox that Prepare refuses: gives it the guards of its files, which need
  // little more than the rules that it was launched with.
  void PrepareGuardsOnly(Sandbox& sandbox, const Resumption& resumption) const;

  // The same as Prepare, for permish inside `enclosing`. `inside` is what the caller sees.
  v1::SandboxSpec PrepareNested(Sandbox& sandbox, const Spec& enclosing, const Host& inside) const;

  // Removes what Prepare put on disk.
  void CleanUp(const Sandbox& sandbox) const;

 private:
  Spec NewSpec(const Sandbox& sandbox, const Host& host) const;
  void RunSteps(Sandbox& sandbox, Preparation& preparation, const Host& host) const;
  std::string ScratchDirectory(const std::string& id) const;

  const Parts parts_;
};

}  // namespace agentjail
