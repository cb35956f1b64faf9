#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/spec.h"

namespace agentjail {
namespace v1 {
class ExplainRequest;
}

namespace agents {

// Something that the sandbox refused.
struct Refusal {
  std::string kind;  // The audit's: file or net.
  std::string subject;
  std::string rule;
  std::string reason;
  std::string remedy;  // The `agentjailctl allow` line, if one lifts it.
  std::string advice;
};

// A refusal that the relay recorded for this sandbox.
struct RefusedHost {
  std::string target;  // HOST or HOST:PORT.
  std::string rule;
  std::string reason;
  bool during_call = false;
};

// The refusals that a finished call ran into: none if its errors were not the sandbox's doing.
std::vector<Refusal> FindRefusals(const Spec& spec, const Host& host,
                                  const v1::ExplainRequest& request,
                                  std::span<const RefusedHost> refused_hosts);

// For the model.
std::string DescribeRefusals(std::span<const Refusal> refusals);

}  // namespace agents
}  // namespace agentjail
