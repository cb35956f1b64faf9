#include "daemon/agents/state_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/percent.h"
#include "daemon/agents/state_files.h"

namespace agentjail::agents {
namespace {

constexpr int kStateRecordVersion = 1;

// JSON holds only UTF-8, and a path may be any bytes.
std::string Stored(std::string_view path) { return EncodeGrpcMessage(path); }
std::string Loaded(const nlohmann::json& text) { return PercentDecode(text.get<std::string>()); }

std::optional<SettingsFile> FindSettingsFile(const Profile& profile, std::string_view name) {
  if (name == profile.home_settings.name) return profile.home_settings;
  if (name == profile.local_settings.name) return profile.local_settings;
  const auto found = std::ranges::find(profile.settings, name, &SettingsFile::name);
  return found == profile.settings.end() ? std::nullopt : std::optional(*found);
}

std::optional<StateRecord> ParseStateRecord(const nlohmann::json& root) {
  StateRecord record{.profile = FindProfile(Loaded(root.at("agent"))),
                     .sandbox = Loaded(root.at("sandbox")),
                     .real = Loaded(root.at("real")),
                     .home_settings_lock = Loaded(root.at("home_settings_lock"))};
  if (record.profile == nullptr) return std::nullopt;
  for (const auto& path : MemberAt(root, {"projects"})) record.projects.push_back(Loaded(path));
  for (const auto& name : MemberAt(root, {"shown"})) record.shown.insert(Loaded(name));
  for (const auto& item : MemberAt(root, {"settings"})) {
    const auto file = FindSettingsFile(*record.profile, Loaded(item.at("name")));
    if (!file) return std::nullopt;
    record.settings.push_back(
        {*file, Loaded(item.at("real")), Loaded(item.at("copy")), Loaded(item.at("base"))});
  }
  for (const auto& [name, target] : MemberAt(root, {"linked_logins"}).items()) {
    record.linked_logins[name] = Loaded(target);
  }
  for (const auto& item : MemberAt(root, {"placeholders"})) {
    record.placeholders.push_back({Loaded(item.at("path")), Loaded(item.at("exclude"))});
  }
  return record;
}

}  // namespace

void WriteStateRecord(const std::string& scratch_directory, const StateRecord& record) {
  nlohmann::json root = {{"version", kStateRecordVersion},
                         {"agent", record.profile->name},
                         {"sandbox", record.sandbox},
                         {"real", Stored(record.real)},
                         {"home_settings_lock", Stored(record.home_settings_lock)}};
  for (const std::string& path : record.projects) root["projects"].push_back(Stored(path));
  for (const std::string& name : record.shown) root["shown"].push_back(Stored(name));
  for (const SettingsCopy& settings : record.settings) {
    root["settings"].push_back({{"name", settings.file.name},
                                {"real", Stored(settings.real)},
                                {"copy", settings.copy},
                                {"base", settings.base}});
  }
  for (const auto& [name, target] : record.linked_logins) {
    root["linked_logins"][name] = Stored(target);
  }
  for (const auto& [path, exclude] : record.placeholders) {
    root["placeholders"].push_back({{"path", Stored(path)}, {"exclude", Stored(exclude)}});
  }
  ReplaceOwnFile(JoinPath(scratch_directory, kRecordFile), root.dump());
}

std::optional<StateRecord> ReadStateRecord(const std::string& scratch_directory) {
  const std::string path = JoinPath(scratch_directory, kRecordFile);
  const auto root = nlohmann::json::parse(ReadRegularFile(path, kMaxSettingsBytes).value_or(""),
                                          nullptr, /*allow_exceptions=*/false);
  try {
    if (root.at("version").get<int>() > kStateRecordVersion) {
      throw UserError(path + " is from a later version of agentjail; install that again");
    }
    return ParseStateRecord(root);
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace agentjail::agents
