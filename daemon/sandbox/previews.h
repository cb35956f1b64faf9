#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/sandbox/prepare.h"

namespace agentjail {

// Specs for launches that do not happen: for `why`, and for hooks outside any sandbox. Safe to call
// from any thread.
class Previews {
 public:
  Previews(const Preparer& preparer, PolicyStore& policies)
      : preparer_(preparer), policies_(policies) {}

  // With no `platform`, for this system's best tier.
  std::shared_ptr<const Spec> Fresh(const v1::Context& context, const std::string& agent,
                                    const v1::Platform* platform = nullptr) const;

  // Its file rules may be a second old; its policy is current.
  std::shared_ptr<const Spec> Recent(const v1::Context& context, const std::string& agent);

 private:
  struct Remembered {
    std::chrono::steady_clock::time_point until;
    std::shared_ptr<const Spec> spec;
  };

  const Preparer& preparer_;
  PolicyStore& policies_;
  std::mutex mutex_;
  std::map<std::string, Remembered> recent_;
};

}  // namespace agentjail
