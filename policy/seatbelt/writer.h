#pragma once

#include <map>
#include <string>
#include <string_view>

#include "policy/seatbelt/profile.h"

namespace agentjail::seatbelt {

// Collects a profile. A path gets into it only through Literal or Subpath, and nothing else that a
// user or an agent chose gets in at all.
class Writer {
 public:
  void Line(std::string_view text);
  void Section(std::string_view title);

  // `filters` are alternatives.
  void Allow(std::string_view operations, std::string_view filters, std::string_view note = {});
  void Deny(std::string_view operations, std::string_view filters, std::string_view note = {});

  // Filters.
  std::string Literal(std::string_view path) { return "(literal " + PathArgument(path) + ")"; }
  std::string Subpath(std::string_view path) { return "(subpath " + PathArgument(path) + ")"; }

  SeatbeltProfile Take() { return std::move(profile_); }

 private:
  void Clause(std::string_view verdict, std::string_view operations, std::string_view filters,
              std::string_view note);
  std::string PathArgument(std::string_view path);

  SeatbeltProfile profile_;
  std::map<std::string, std::string, std::less<>> parameter_names_;  // By path.
};

// The parts of a profile. Of the clauses for one operation that match, the last counts. Between
// `file-read*` and `file-read-data` the order may not, so no clause relies on that.
void WriteFileClauses(const Spec& spec, Writer& out);
void WriteNetworkClauses(const Spec& spec, Writer& out);

}  // namespace agentjail::seatbelt
