#pragma once

#include <string>
#include <string_view>

// Path arithmetic on text; nothing here touches the disk. Paths are std::string throughout:
// std::filesystem::path allocates per component, which a launch cannot afford.
namespace agentjail {

// Compares components, so "/srv/app" does not contain "/srv/app-secrets". A path contains itself.
bool Contains(std::string_view root, std::string_view path);

// `name` beneath `directory`, or `name` itself if it is absolute.
std::string JoinPath(std::string_view directory, std::string_view name);

// Removes ".", ".." and repeated or trailing slashes from an absolute path.
std::string NormalizePath(std::string_view path);

// The parent of "/" is "/".
std::string_view ParentOf(std::string_view path);
std::string_view BaseName(std::string_view path);

// Replaces a leading "~", "$HOME" or "${HOME}".
std::string ExpandHome(std::string_view path, std::string_view home);

// The reverse, for messages.
std::string AbbreviateHome(std::string_view path, std::string_view home);

}  // namespace agentjail
