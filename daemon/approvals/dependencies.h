#pragma once

#include <string>
#include <vector>

#include "daemon/approvals/request.h"
#include "policy/spec.h"

namespace agentjail {

// Whether everything beneath a directory that the command line names counts.
enum class Trees { kWhole, kLeftOut };

// What a command that runs in `directory` would read, as far as its text tells: the files and
// directories that `words` name, the files that its tools read by convention, and the files that
// any of those name in turn. Only what the sandbox can write counts.
Dependencies FindDependencies(const Spec& spec, const Host& host, const std::string& directory,
                              const std::vector<std::string>& words, Trees trees = Trees::kWhole);

}  // namespace agentjail
