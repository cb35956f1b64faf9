#pragma once

#include <string>
#include <vector>

// The programs through which each system's desktop is reached (linux/, macos/).
namespace agentjail {

// Opens the URL that follows it.
std::string UrlOpener();

// Shows plain text, whatever it holds.
std::vector<std::string> NotificationCommand(const std::string& title, const std::string& body);

}  // namespace agentjail
