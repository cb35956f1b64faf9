#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "policy/seatbelt/profile.h"

namespace re2 {
class RE2;
}

// A model of Seatbelt, from what other projects' profiles and bug reports say of it. It shares no
// code with what writes our profiles, and throws on any word that it does not know.
namespace agentjail::sbpl {

// What an operation acts on. A filter for another kind of thing does not match.
struct Subject {
  std::string path;
  std::string vnode;   // As in (vnode-type DIRECTORY).
  std::string socket;  // The path of a Unix socket.
  std::string host;    // "localhost", or any other word.
  int port = 0;
  std::string name;  // Of a Mach service, a sysctl, a command or a socket domain.
  bool same_sandbox = false;
  bool own_terminal = false;
};

// Reports differ on whether a clause on file-read-data beats a later one on file-read*.
enum class Precedence { kLastMatch, kNarrowestOperation };

struct Form {
  enum class Kind { kWord, kString, kRegex, kList };
  Kind kind = Kind::kList;
  std::string text;
  std::vector<Form> items;
};

class Evaluator {
 public:
  explicit Evaluator(const SeatbeltProfile& profile);

  // Throws if the answer depends on the precedence.
  bool Allows(std::string_view operation, const Subject& subject) const;
  bool Allows(std::string_view operation, const Subject& subject, Precedence precedence) const;

 private:
  struct Clause {
    bool allow = false;
    std::vector<std::string> operations;
    std::vector<Form> filters;
  };

  void AddClause(const Form& form);
  bool Matches(const Form& filter, const Subject& subject) const;
  bool MatchesValue(const std::string& kind, const Form& value, const Subject& subject) const;
  std::string StringOf(const Form& value) const;

  std::map<std::string, std::string> parameters_;
  std::vector<Clause> clauses_;
  mutable std::map<std::string, std::shared_ptr<re2::RE2>> regexes_;
};

}  // namespace agentjail::sbpl
