#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The things that `agentjailctl install` sets up. Each function prints what it did.
namespace agentjail::install {

// A change to one of the user's files, as functions of its text; an absent file is empty.
struct FileChange {
  std::string path;
  std::string what;  // Such as "the hook for claude".
  std::function<void(std::string& text)> apply;
  std::function<void(std::string& text)> undo;
};

// Keeps the file's link, mode and other content, and leaves a backup beside it.
void Apply(const FileChange& change);

// Restores the file exactly, unless it was edited since. Returns false if there was nothing to
// undo.
bool Undo(const FileChange& change);

void Say(const std::string& line);

// $`variable` if that is an absolute path, else `name` in HOME.
std::string DirectoryFrom(const char* variable, std::string_view name);

// What `doctor` says of something that is installed.
struct Inspection {
  const char* state;  // ok, warn or FAIL.
  std::string detail;
};

std::span<const std::string_view> AgentNames();
bool IsPresent(std::string_view agent);
void InstallHook(std::string_view agent);
bool UninstallHook(std::string_view agent);
std::vector<Inspection> InspectHooks();

// For the hook `group`, which is in `directory`'s hooks.json.
FileChange CodexTrustChange(const std::string& directory, const nlohmann::json& group);

void InstallShims();
bool UninstallShims();

// `manager` is systemd, launchd, or auto for this system's.
void PrintService(std::string_view manager);
void InstallService(std::string_view manager);
bool UninstallService();
std::optional<Inspection> InspectService();

void PrintVsCode();
void InstallVsCode();
bool UninstallVsCode();

}  // namespace agentjail::install
