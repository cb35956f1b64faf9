#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "proto/spec.pb.h"

namespace agentjail {

// Carries to the daemon the descriptors through which it serves a sandbox.
class Handover {
 public:
  // Connects at once: the socket is out of reach later.
  explicit Handover(const v1::SandboxSpec& spec);

  void Add(std::string name, UniqueFd descriptor);

  // -1 if nothing was added under that name.
  int Find(std::string_view name) const;

  // Makes the spec's listeners, in the namespaces that this process is now in.
  void OpenListeners();

  // Does not wait. A second call does nothing.
  void Send();

  // Call after Send. Throws UserError unless the daemon has started each of the sandbox's guards.
  void AwaitGuards() const;

  // For the audit; never throws.
  void SendFailure(std::string_view cause);

 private:
  const v1::SandboxSpec& spec_;
  UniqueFd socket_;
  UniqueFd answer_;
  v1::Handover message_;
  std::vector<UniqueFd> descriptors_;
};

}  // namespace agentjail
