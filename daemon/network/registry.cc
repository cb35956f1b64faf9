#include "daemon/network/registry.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <ctime>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/files.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/network/package_managers.h"
#include "policy/network/registry_report.h"

namespace agentjail {
namespace {

// A cache file has this line, then "day N", then lines of "host HOST" and "file STAMP PATH".
constexpr std::string_view kRegistryCacheHeader = "agentjail-registries 1\n";
constexpr size_t kMaxRegistryFile = 1 << 20;
constexpr size_t kMaxRegistryCaches = 64;

constexpr const char* kRegistrySettings[] = {".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc",
                                             ".config/pnpm/config.yaml"};

struct CachedRegistries {
  std::set<std::string> hosts;
  bool from_today = false;
};

std::string Today() { return "day " + std::to_string(std::time(nullptr) / 86400); }

std::string StampOf(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return "absent";
  return std::to_string(status.st_ino) + "-" + std::to_string(status.st_size) + "-" +
         std::to_string(ChangeTime(status).tv_sec) + "-" +
         std::to_string(ChangeTime(status).tv_nsec);
}

std::string ReadIfPossible(const std::string& path) {
  try {
    return ReadFile(path, kMaxRegistryFile).value_or("");
  } catch (const std::exception&) {
    return {};
  }
}

// One for each set of variables that can change the answer.
std::string RegistryCachePath(const Spec& spec) {
  std::string key = spec.home;
  for (const auto& [name, value] : spec.launch_environment) {
    const std::string lower = ToLower(name);
    if (lower == "path" || lower.starts_with("npm_config_") || lower.starts_with("yarn_") ||
        lower.find("registry") != lower.npos) {
      key += '\0' + name + '=' + value;
    }
  }
  return spec.state_directory + "/registries/" + std::to_string(std::hash<std::string>()(key));
}

// Empty if a file that the answer rests on has changed.
CachedRegistries ReadRegistryCache(const std::string& path) {
  const std::string text = ReadIfPossible(path);
  if (!text.starts_with(kRegistryCacheHeader)) return {};
  CachedRegistries cached;
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with("day ")) cached.from_today = line == Today();
    if (line.starts_with("host ")) cached.hosts.emplace(line.substr(5));
    if (!line.starts_with("file ")) continue;
    const size_t space = line.find(' ', 5);
    if (line.substr(5, space - 5) != StampOf(std::string(line.substr(space + 1)))) return {};
  }
  return cached;
}

std::string StampLine(const std::string& path) {
  return "file " + StampOf(path) + " " + path + "\n";
}

void WriteRegistryCache(const std::string& path, const std::string& text) {
  namespace fs = std::filesystem;
  const std::string directory(ParentOf(path));
  // Not its parents: a state directory that was deleted stays deleted.
  mkdir(directory.c_str(), 0700);
  WriteFileAtomically(path, text);
  // By count, not by age, which a wrong clock would make up.
  std::multimap<fs::file_time_type, fs::path> others;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    if (entry.path() != path) others.emplace(entry.last_write_time(), entry.path());
  }
  for (; others.size() >= kMaxRegistryCaches; others.erase(others.begin())) {
    fs::remove(others.begin()->second);
  }
}

std::vector<std::string> WithPlainSettings(const Spec& spec, std::set<std::string> hosts) {
  RegistryReport report{std::move(hosts)};
  ReadNpmrc(ReadIfPossible(JoinPath(spec.home, ".npmrc")), report);
  for (const char* name : {"npm_config_registry", "NPM_CONFIG_REGISTRY"}) {
    ReadNpmrc("registry=" + std::string(Lookup(spec.launch_environment, name)), report);
  }
  return {report.hosts.begin(), report.hosts.end()};
}

}  // namespace

std::vector<std::string> KnownRegistryHosts(const Spec& spec) {
  return WithPlainSettings(spec, ReadRegistryCache(RegistryCachePath(spec)).hosts);
}

std::vector<std::string> AskRegistryHosts(const Spec& spec) {
  // Sandboxes that start together share one answer.
  static auto& mutex = *new std::mutex;
  const std::lock_guard lock(mutex);
  const std::string path = RegistryCachePath(spec);
  CachedRegistries cached = ReadRegistryCache(path);
  if (cached.from_today) return WithPlainSettings(spec, std::move(cached.hosts));

  // Stamped before asking, so that an edit made meanwhile is noticed next time.
  std::string text = std::string(kRegistryCacheHeader) + Today() + "\n";
  for (const char* name : kRegistrySettings) text += StampLine(JoinPath(spec.home, name));
  RegistryReport report;
  if (!AskPackageManagers(spec, report)) {
    report.hosts.merge(cached.hosts);
    return WithPlainSettings(spec, std::move(report.hosts));
  }
  for (const std::string& file : report.files) text += StampLine(file);
  for (const std::string& host : report.hosts) text += "host " + host + "\n";
  try {
    WriteRegistryCache(path, text);
  } catch (const std::exception& error) {
    spdlog::warn("network: npm will be asked for its registry again: {}", error.what());
  }
  return WithPlainSettings(spec, std::move(report.hosts));
}

}  // namespace agentjail
