#pragma once

#include <sys/types.h>

#include <list>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"
#include "client/launcher/linux/supervisor/call.h"
#include "client/launcher/linux/supervisor/path_table.h"

namespace agentjail::supervisor {

// The sandbox, or a permish command inside it.
struct Domain {
  pid_t root;  // The subreaper that all of its processes descend from.
  PathTable paths;
  bool network;  // It may reach more than its own servers.
  UniqueFd process;
};

// The domains that hold one caller, innermost first. It may do what all of them allow.
class Rights {
 public:
  explicit Rights(std::vector<const Domain*> domains) : domains_(std::move(domains)) {}

  const std::vector<const Domain*>& domains() const { return domains_; }

  template <typename Predicate>
  bool All(const Predicate& holds) const {
    for (const Domain* domain : domains_) {
      if (!holds(domain->paths)) return false;
    }
    return true;
  }

  bool Has(std::string_view path, bool PathTable::Rule::*right) const;
  bool MayWrite(std::string_view path) const;
  bool LandlockReads(std::string_view path) const;
  bool LandlockWrites(std::string_view path) const;

 private:
  std::vector<const Domain*> domains_;
};

// A process can have only one supervisor, so this one also serves each permish command inside.
class Domains {
 public:
  explicit Domains(const v1::Confinement& confinement);

  // Refuses a caller that has outlived the root of its domain.
  Rights Of(const Call& call);

  // Serves kAskToNarrow: the caller becomes the root of a domain.
  void Narrow(const Call& call);

 private:
  Domain outermost_;
  std::list<Domain> narrowed_;
  uint64_t outermost_mark_;
  bool ever_narrowed_ = false;
};

// For a process beneath a new root. It and its descendants can never pass for the enclosing domain.
void MarkAsNarrowed();

}  // namespace agentjail::supervisor
