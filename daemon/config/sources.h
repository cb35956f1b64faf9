#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/config/inputs.h"
#include "daemon/config/policy_store.h"
#include "daemon/config/signed_policy.h"
#include "policy/config/layer.h"
#include "policy/rules/rule_set.h"

namespace agentjail {

class PolicyFetcher;

// What a policy depends on besides the content of files.
struct PolicyRequest {
  struct Override {
    std::string name;  // A variable or a flag.
    std::string key;   // Empty for a variable.
    std::string value;
    auto operator<=>(const Override&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  std::string user_file;
  bool user_file_was_named = false;
  std::string project;
  std::vector<std::string> project_files;  // Outermost first; they need not exist.
  std::vector<Override> overrides;

  auto operator<=>(const PolicyRequest&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Project files are looked for from `project` down to the context's directory.
PolicyRequest MakePolicyRequest(const v1::Context& context, const std::string& project,
                                const std::string& home);

// The layers and rule packs of one request, as they are on disk.
struct PolicySources {
  struct File {
    std::string path;  // Or a URL.
    std::string sha256;
  };
  std::vector<PolicyLayer> layers;
  std::vector<PackText> packs;
  std::vector<File> files;
  std::vector<std::string> notices;
};

// Throws UserError; `inputs` then holds what was looked at so far.
PolicySources ReadPolicySources(const PolicyRequest& request, const std::string& home,
                                const ManagedLocation& managed, PolicyFetcher& fetcher,
                                Inputs& inputs);

}  // namespace agentjail
