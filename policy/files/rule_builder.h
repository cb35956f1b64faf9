#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// Collects the file rules of one sandbox in Spec::files. Every path may hold links. Of two rules
// at one path the later counts, so callers go from the general to the particular.
class RuleBuilder {
 public:
  RuleBuilder(Spec& spec, const Host& host) : spec_(spec), host_(host) {}

  Spec& spec() const { return spec_; }
  const Host& host() const { return host_; }
  std::string InHome(std::string_view name) const;

  // The launch's value of `variable` if it is an absolute path, else `fallback` in HOME.
  std::string FromVariable(std::string_view variable, std::string_view fallback) const;

  // A `limit_only` rule waits for ApplyLimits.
  void Add(PathRule rule);
  void Add(PathRule rule, const ResolvedPath& resolved);
  void Grant(std::string path, Access access, PathClass path_class);

  // Nothing at `path` can be written.
  void Protect(std::string path, PathClass path_class, bool quarantine = false);

  // Makes a path readable that was found rather than written down: on PATH, or in git's
  // configuration. It opens no secret, and follows no link that a sandbox could have made.
  void Reveal(const std::string& path, PathClass path_class);

  bool PassesWritableLink(const ResolvedPath& resolved) const;

  // Records the links on the way to a path, with the flags of `manner`.
  void KeepLinks(const ResolvedPath& resolved, PathLink manner = {});

  // Call when every grant is in.
  void ApplyLimits();

 private:
  void ApplyLimit(PathRule limit);

  Spec& spec_;
  const Host& host_;
  std::vector<PathRule> limits_;
};

}  // namespace agentjail
