#include "client/ctl/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"

namespace agentjail::ctl {
namespace {

constexpr size_t kWidestColumn = 60;  // A longer cell pushes its own row only.

bool& UsesColour() {
  static bool colour = [] {
    const char* refused = std::getenv("NO_COLOR");
    const char* terminal = std::getenv("TERM");
    return isatty(STDOUT_FILENO) == 1 && (refused == nullptr || *refused == '\0') &&
           (terminal == nullptr || std::string_view(terminal) != "dumb");
  }();
  return colour;
}

const char* ColourOf(std::string_view word) {
  if (word == "allow" || word == "ok") return "\033[32m";
  if (word == "ask" || word == "warn" || word == "CHANGED") return "\033[33m";
  if (word == "deny" || word == "FAIL" || word == "MISSING") return "\033[31m";
  return nullptr;
}

}  // namespace

void DisableColour() { UsesColour() = false; }
bool ShowsColour() { return UsesColour(); }

void PrintRaw(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void PrintLine(std::string_view text) { PrintRaw(Printable(text) + "\n"); }

void Warn(std::string_view message) {
  std::fflush(stdout);
  PrintDiagnostic("agentjailctl", message);
}

void FlushOutput() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) ThrowErrno("write", "standard output");
}

std::string Cell(std::string_view text, size_t width) {
  const std::string shown = Printable(text);
  const std::string padding(width - std::min(width, shown.size()), ' ');
  const char* colour = UsesColour() ? ColourOf(text) : nullptr;
  return colour == nullptr ? shown + padding : colour + shown + "\033[0m" + padding;
}

void PrintTable(const std::vector<TableRow>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t width = Printable(row[i]).size();
      if (width <= kWidestColumn) widths[i] = std::max(widths[i], width);
    }
  }
  for (const TableRow& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) line += Cell(row[i], widths[i]) + "  ";
    line.erase(line.find_last_not_of(' ') + 1);
    PrintRaw(line + "\n");
  }
}

bool Confirm(std::string_view question) {
  FlushOutput();
  std::cerr << Printable(question) << " [y/N] ";
  std::string answer;
  // A byte at a time, since what follows the line may be a command's input.
  char next = 0;
  while (read(STDIN_FILENO, &next, 1) == 1 && next != '\n') answer += next;
  if (next != '\n' || isatty(STDIN_FILENO) != 1) std::cerr << "\n";
  answer = ToLower(Trim(answer));
  return answer == "y" || answer == "yes";
}

std::string PrintableLine(std::string_view line) {
  std::vector<std::string> pieces;
  for (const std::string_view piece : Split(line, '\t')) pieces.push_back(Printable(piece));
  return Join(pieces, "\t");
}

std::string Decimal(double number, int places) {
  char text[64];
  std::snprintf(text, sizeof text, "%.*f", places, number);
  return text;
}

std::string ShortPath(std::string_view path) { return AbbreviateHome(path, HomeDirectory()); }

std::string Plural(long count, std::string_view one, std::string_view many) {
  return std::to_string(count) + " " + std::string(count == 1 ? one : many);
}

}  // namespace agentjail::ctl
