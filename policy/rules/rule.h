#pragma once

#include <mutex>
#include <optional>

#include "policy/rules/places.h"
#include "policy/rules/program.h"
#include "policy/rules/rule_set.h"

namespace re2 {
class RE2;
}

namespace agentjail {
namespace rules {

constexpr char kBuiltInPack[] = "built-in";

// One way in which a rule applies. Every condition that is set must hold.
struct Match {
  std::vector<std::string> actions;
  std::vector<CommandPattern> commands;  // Any of them.
  PlaceSet in = 0;                       // Any of them.
  PlaceSet not_in = 0;
  PlaceSet holding = 0;
  std::shared_ptr<const re2::RE2> subject;
  std::shared_ptr<const re2::RE2> unless_subject;
  std::optional<Verdict> verdict;  // Instead of the rule's.
  std::string reason;              // Likewise.
};

struct Example {
  std::string tool;  // "shell", "read", "write", "search", "fetch", "mcp" or "skill".
  std::string text;
  bool should_match = true;
  std::string position;  // file:line:column.
};

struct Rule {
  RuleInfo info;
  std::string reason;
  bool in_containers = false;
  std::vector<Match> matches;
  std::vector<Example> examples;
};

struct Definitions {
  Programs programs;
  std::vector<Place> places = KnownPlaces();
  std::vector<Rule> rules;
};

// Adds a pack. A user's may add to what is there, and never change it. Throws UserError.
void ReadPack(const PackText& pack, bool built_in, Definitions& definitions);

// The files of packs/, in the order that they load.
std::vector<PackText> BuiltInPacks();

}  // namespace rules

class RuleSet {
 public:
  struct Candidate {
    const rules::Rule* rule;
    const rules::Match* match;
  };

  explicit RuleSet(rules::Definitions definitions);

  const rules::Definitions& definitions() const { return definitions_; }

  // The matches that name `action`; with a `program`, those that name it too, and no others.
  std::span<const Candidate> Candidates(std::string_view action,
                                        std::string_view program = {}) const;

  // A pattern of the policy's, compiled on first use.
  const re2::RE2& Compiled(const std::string& pattern) const;

 private:
  using ByProgram = std::map<std::string, std::vector<Candidate>, std::less<>>;

  rules::Definitions definitions_;
  std::map<std::string, ByProgram, std::less<>> index_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const re2::RE2>> compiled_;
};

}  // namespace agentjail
