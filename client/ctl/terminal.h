#pragma once

#include <string>
#include <string_view>
#include <vector>

// Output for people. All text that came from outside passes through Printable here.
namespace agentjail::ctl {

void DisableColour();
bool ShowsColour();

// Only for text that is printable already.
void PrintRaw(std::string_view text);
void PrintLine(std::string_view text);
void Warn(std::string_view message);

// Throws if standard output could not be written.
void FlushOutput();

// `text` made printable and padded to `width`; on a terminal, a verdict or state gets its colour.
std::string Cell(std::string_view text, size_t width = 0);

using TableRow = std::vector<std::string>;
void PrintTable(const std::vector<TableRow>& rows, std::string_view indent = "");

// Asks on standard error and reads one line of standard input. Only yes is yes.
bool Confirm(std::string_view question);

// As Printable, but tabs stay.
std::string PrintableLine(std::string_view line);
std::string Decimal(double number, int places);

// With "~" for the home directory.
std::string ShortPath(std::string_view path);
std::string Plural(long count, std::string_view one, std::string_view many);

}  // namespace agentjail::ctl
