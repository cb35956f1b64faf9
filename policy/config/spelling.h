#pragma once

#include <string>
#include <string_view>

// Each returns the usual spelling of one kind of text in a policy, or throws UserError saying what
// to write.
namespace agentjail {

std::string SpellPath(std::string_view text);
std::string SpellHomeOrAbsolutePath(std::string_view text);
std::string SpellHost(std::string_view text);
std::string SpellHostGlob(std::string_view text);
std::string SpellGlob(std::string_view text);
std::string SpellName(std::string_view text);
std::string SpellVariable(std::string_view text);
std::string SpellRegex(std::string_view text);
std::string SpellMethod(std::string_view text);
std::string SpellUrlPath(std::string_view text);
std::string SpellProxy(std::string_view text);
std::string SpellHttpsUrl(std::string_view text);
std::string SpellPermishFlag(std::string_view text);

// Takes PEM or bare base64, and returns the latter.
std::string SpellPublicKey(std::string_view text);

}  // namespace agentjail
