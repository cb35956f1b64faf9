#pragma once

#include <span>
#include <string>
#include <string_view>

// What a person approves must be what runs, so no two commands look the same here.
namespace agentjail {

// One printable word, which bash would read back as `word`.
std::string DisplayWord(std::string_view word);
std::string DisplayCommand(std::span<const std::string> argv);

}  // namespace agentjail
