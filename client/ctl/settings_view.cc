#include "client/ctl/settings_view.h"

namespace agentjail::ctl {
namespace {

bool IsBeneath(std::string_view prefix, const std::string& key) {
  return prefix.empty() || key == prefix || key.starts_with(std::string(prefix) + ".");
}

Json SourcedJson(const v1::PolicyValue& from, Json value) {
  return {{"value", std::move(value)}, {"source", from.source()}, {"layer", from.layer()}};
}

std::string SourceText(const v1::PolicyValue& value) {
  const bool named_by_layer = value.layer() == "built-in";
  return named_by_layer ? "built-in default" : value.source() + " (" + value.layer() + ")";
}

std::string ValueText(const std::string& json) {
  const Json value = Json::parse(json);
  if (value.is_null()) return "(unset)";
  return value.is_string() ? value.get<std::string>() : json;
}

}  // namespace

Json SettingsJson(const v1::PolicyDescription& policy, std::string_view prefix) {
  Json settings = Json::object();
  for (const auto& setting : policy.settings()) {
    const v1::PolicyValue& whole = setting.whole();
    if (!IsBeneath(prefix, whole.key())) continue;
    Json& json = settings[whole.key()] = SourcedJson(whole, Json::parse(whole.value()));
    if (!setting.is_list()) continue;
    json["items"] = Json::array();
    json["limits"] = Json::array();
    for (const auto& item : setting.items())
      json["items"].push_back(SourcedJson(item, item.value()));
    for (const auto& limit : setting.limits())
      json["limits"].push_back(SourcedJson(limit, limit.value()));
  }
  return settings;
}

std::vector<TableRow> SettingsTable(const v1::PolicyDescription& policy, std::string_view prefix,
                                    bool brief) {
  std::vector<TableRow> rows;
  for (const auto& setting : policy.settings()) {
    const std::string& key = setting.whole().key();
    if (!IsBeneath(prefix, key)) continue;
    if (setting.items().empty()) {
      rows.push_back({key, ValueText(setting.whole().value()), SourceText(setting.whole())});
    }
    const auto counted = [&](const auto& item) { return brief && item.layer() == "built-in"; };
    if (const long count = std::ranges::count_if(setting.items(), counted); count > 0) {
      rows.push_back({key, "(" + Plural(count, "item", "items") + ")", "built-in default"});
    }
    for (const auto& item : setting.items()) {
      if (!counted(item)) rows.push_back({key, item.value(), SourceText(item)});
    }
    for (const auto& limit : setting.limits()) {
      rows.push_back({key, "at most " + limit.value(), SourceText(limit)});
    }
  }
  return rows;
}

}  // namespace agentjail::ctl
