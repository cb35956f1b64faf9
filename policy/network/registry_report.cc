#include "policy/network/registry_report.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "policy/network/host_pattern.h"

namespace agentjail {
namespace {

constexpr int kMaxReportDepth = 4;
constexpr size_t kMaxRegistries = 64;

void AddRegistry(std::string_view url, RegistryReport& report) {
  if (!url.starts_with("https://") && !url.starts_with("http://")) return;
  if (const auto target = HostOfUrl(url); target && report.hosts.size() < kMaxRegistries) {
    report.hosts.insert(FormatHostPort(target->host, target->port));
  }
}

bool IsRegistryKey(std::string_view key) {
  return key == "registry" || key == "npmRegistryServer" ||
         (key.starts_with('@') && key.ends_with(":registry"));
}

void ReadRegistrySettings(const nlohmann::json& settings, int depth, RegistryReport& report) {
  if (!settings.is_object() || depth > kMaxReportDepth) return;
  for (const auto& [key, value] : settings.items()) {
    ReadRegistrySettings(value, depth + 1, report);
    if (!value.is_string()) continue;
    const auto& text = value.get_ref<const std::string&>();
    if (IsRegistryKey(key)) AddRegistry(text, report);
    const bool names_file = key == "globalconfig" || key == "userconfig";
    if (names_file && text.starts_with('/') && Printable(text) == text) report.files.insert(text);
  }
}

}  // namespace

void ReadRegistryOutput(std::string_view output, RegistryReport& report) {
  const auto whole = nlohmann::json::parse(output, nullptr, /*allow_exceptions=*/false);
  if (whole.is_object()) return ReadRegistrySettings(whole, 0, report);
  // Yarn prints a bare URL, or one object a line.
  for (const std::string_view line : Split(output, '\n')) {
    AddRegistry(Trim(line), report);
    ReadRegistrySettings(nlohmann::json::parse(line, nullptr, false), 0, report);
  }
}

void ReadNpmrc(std::string_view text, RegistryReport& report) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  for (const std::string_view line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals == line.npos || !IsRegistryKey(Trim(line.substr(0, equals)))) continue;
    std::string_view url = Trim(line.substr(equals + 1));
    if (url.starts_with('"') || url.starts_with('\'')) url.remove_prefix(1);
    AddRegistry(url.substr(0, url.find_first_of("\"' \t;")), report);
  }
}

}  // namespace agentjail
