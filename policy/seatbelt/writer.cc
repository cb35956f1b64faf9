#include "policy/seatbelt/writer.h"

#include <algorithm>

namespace agentjail::seatbelt {

void Writer::Line(std::string_view text) { profile_.text.append(text).append("\n"); }

void Writer::Section(std::string_view title) { Line("\n; " + std::string(title)); }

void Writer::Allow(std::string_view operations, std::string_view filters, std::string_view note) {
  Clause("(allow ", operations, filters, note);
}

void Writer::Deny(std::string_view operations, std::string_view filters, std::string_view note) {
  Clause("(deny ", operations, filters, note);
}

void Writer::Clause(std::string_view verdict, std::string_view operations, std::string_view filters,
                    std::string_view note) {
  profile_.text.append(verdict).append(operations).append(" ").append(filters).append(")");
  Line(note.empty() ? "" : " ; " + std::string(note));
}

// Apple documents no escapes, so a path that would need one is a parameter instead.
std::string Writer::PathArgument(std::string_view path) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(path, is_plain)) return "\"" + std::string(path) + "\"";
  const auto [entry, fresh] = parameter_names_.try_emplace(
      std::string(path), "PATH_" + std::to_string(parameter_names_.size()));
  if (fresh) profile_.parameters.push_back(entry->second + "=" + entry->first);
  return "(param \"" + entry->second + "\")";
}

}  // namespace agentjail::seatbelt
