#include "policy/config/settings.h"

#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

using Role = Key::Role;
using Identities = std::set<std::string>;
constexpr size_t kMostNamed = 3;

// Lower is stricter.
long Looseness(const Key& key, const Value& value) {
  if (key.role == Role::kMinimum) return -std::stol(value.text);
  return std::ranges::find(key.shape.words, value.text) - key.shape.words.begin();
}

bool IsWordFor(const Key& key, const Value& list, std::string_view word) {
  return !key.shape.words.empty() && list.items.size() == 1 && list.items[0].text == word;
}

std::vector<Sourced> ItemsOf(const Key& key, const PolicyLayer& layer, const Value& value) {
  std::vector<Sourced> items;
  if (IsWordFor(key, value, "auto") || IsWordFor(key, value, "none")) return items;
  for (size_t i = 0; i < value.items.size(); ++i) {
    Value item = value.items[i];
    if (value.kind == Value::Kind::kMap) {
      item = {.kind = value.kind, .keys = {value.keys[i]}, .items = {item}};
      item.line = value.keys[i].line;
    }
    items.push_back({item, layer.SourceOf(item), layer.layer});
  }
  return items;
}

std::string IdentityOf(const Value& value, const std::string& home) {
  return value.kind == Value::Kind::kScalar ? ExpandHome(value.text, home) : ToYaml(value);
}

Identities IdentitiesOf(const std::vector<Sourced>& items, const std::string& home) {
  Identities identities;
  for (const Sourced& item : items) identities.insert(IdentityOf(item.value, home));
  return identities;
}

void Append(Setting& setting, const std::vector<Sourced>& items) {
  setting.items.insert(setting.items.end(), items.begin(), items.end());
}

void MarkSet(Setting& setting, const PolicyLayer& layer, const Value& value) {
  setting.source = layer.SourceOf(value);
  setting.layer = layer.layer;
  setting.open = IsWordFor(*setting.key, value, "auto");
  if (!setting.key->shape.is_collection()) setting.value = value;
}

// An absent list and an empty one say the same, as they do in the original agentjail.
bool SaysNothing(const Key& key, const Value& value) {
  return key.shape.is_collection() && value.items.empty() && !key.Has(Key::kEmptyCounts);
}

bool StaysInProject(std::string_view path) {
  return path[0] != '/' && path[0] != '~' && std::ranges::count(Split(path, '/'), "..") == 0;
}

const Settings::Map& BuiltInSettings() {
  static const Settings::Map settings = [] {
    Settings::Map all;
    for (const Key& key : Keys()) {
      if (key.name.find('*') != std::string::npos) continue;
      Setting& setting = all[key.name] = {{}, &key, key.name};
      setting.open = key.Has(Key::kOpenIfUnset);
      if (!key.shape.is_collection()) {
        if (!key.fallback.empty()) setting.value = Scalar(key.fallback);
      } else if (!key.fallback.empty()) {
        for (Value& item : ParseDocument(key.fallback, "built-in").items) {
          setting.items.push_back({std::move(item)});
        }
      }
    }
    return all;
  }();
  return settings;
}

std::string Abridge(std::span<const std::string> pieces, std::string_view separator) {
  if (pieces.size() <= kMostNamed) return Join(pieces, separator);
  return Join(pieces.first(kMostNamed), separator) + std::string(separator) + "and " +
         std::to_string(pieces.size() - kMostNamed) + " more";
}

}  // namespace

std::string Display(const Value& value) {
  return Redact(value.kind == Value::Kind::kScalar ? value.text : ToYaml(value));
}

Settings::Settings(std::span<const PolicyLayer> layers, std::string home)
    : home_(std::move(home)), settings_(BuiltInSettings()) {
  Map before_variables;
  for (const PolicyLayer& layer : layers) {
    notices_.insert(notices_.end(), layer.notices.begin(), layer.notices.end());
    managed_ |= layer.layer == Layer::kManaged;
    for (const Assignment& assignment : layer.assignments) {
      Setting& setting = Slot(assignment);
      if (layer.layer == Layer::kEnvironment) before_variables.try_emplace(setting.name, setting);
      if (layer.layer == Layer::kManaged) {
        ApplyManaged(setting, layer, assignment.value);
      } else if (SaysNothing(*setting.key, assignment.value)) {
        continue;
      } else if (layer.layer == Layer::kProject) {
        ApplyProject(setting, layer, assignment.value);
      } else {
        ApplyPersonal(setting, layer, assignment.value);
      }
    }
    if (skipped_.empty()) continue;
    notices_.push_back(layer.name + " is not trusted, so its grants are skipped (" +
                       Abridge(skipped_, ", ") + "); review them with: agentjailctl trust");
    skipped_.clear();
  }
  LimitRelatedKeys();
  if (!overruled_.empty()) notices_.push_back(Abridge(overruled_, "; "));
  for (const auto& [name, before] : before_variables) NoteLoosening(before);
  notices_.insert(notices_.end(), loosenings_.begin(), loosenings_.end());
}

// Only what holds in the end counts: a flag or managed policy may have overruled the variable.
void Settings::NoteLoosening(const Setting& before) {
  const Setting& now = Get(before.name);
  const Key& key = *now.key;
  if (key.role == Role::kDenials || key.Has(Key::kNotEnforced)) return;
  const auto note = [&](const std::string& variable, const std::string& change) {
    loosenings_.push_back(variable + " loosens the policy: " + now.name + " " + change);
  };
  if (!key.shape.is_collection()) {
    const bool looser = key.role == Role::kFixed
                            ? now.value.text != before.value.text
                            : Looseness(key, now.value) > Looseness(key, before.value);
    if (looser && now.layer == Layer::kEnvironment) note(now.source, "is " + Display(now.value));
    return;
  }
  if (before.open) return;
  if (now.open && now.layer == Layer::kEnvironment) return note(now.source, "is auto");
  const Identities had = IdentitiesOf(before.items, home_);
  std::map<std::string, std::vector<std::string>> added;  // By variable.
  for (const Sourced& item : now.items) {
    if (item.layer != Layer::kEnvironment || had.contains(IdentityOf(item.value, home_))) continue;
    added[item.source].push_back(Display(item.value));
  }
  for (const auto& [variable, items] : added) note(variable, "gains " + Join(items, ", "));
}

const Setting& Settings::Get(std::string_view name) const {
  return settings_.at(std::string(name));
}

Setting& Settings::Slot(const Assignment& assignment) {
  const std::string name = assignment.name();
  Setting fresh{{}, assignment.key, name, assignment.instance};
  fresh.open = assignment.key->Has(Key::kOpenIfUnset);
  return settings_.try_emplace(name, std::move(fresh)).first->second;
}

// The user's file, variables and flags: the later one wins.
void Settings::ApplyPersonal(Setting& setting, const PolicyLayer& layer, const Value& value) {
  if (layer.layer == Layer::kUser || setting.key->role == Role::kAllowlist) setting.items.clear();
  MarkSet(setting, layer, value);
  Append(setting, ItemsOf(*setting.key, layer, value));
}

void Settings::ApplyProject(Setting& setting, const PolicyLayer& layer, const Value& value) {
  const Key& key = *setting.key;
  if (key.shape.is_collection()) return ApplyProjectList(setting, layer, value);
  const bool tightens = key.role == Role::kFixed
                            ? value.text == setting.value.text
                            : Looseness(key, value) <= Looseness(key, setting.value);
  if (tightens || MayGrant(setting, layer, value)) MarkSet(setting, layer, value);
}

void Settings::ApplyProjectList(Setting& setting, const PolicyLayer& layer, const Value& value) {
  const Key& key = *setting.key;
  const std::vector<Sourced> items = ItemsOf(key, layer, value);
  if (key.role == Role::kDenials) return Append(setting, items);
  if (setting.open) return ApplyPersonal(setting, layer, value);
  if (IsWordFor(key, value, "auto")) {
    if (MayGrant(setting, layer, value.items[0])) ApplyPersonal(setting, layer, value);
    return;
  }
  const Identities had = IdentitiesOf(setting.items, home_);
  const Identities listed = IdentitiesOf(items, home_);
  if (key.role == Role::kAllowlist && std::ranges::includes(had, listed)) {
    std::erase_if(setting.items, [&](const Sourced& old) {
      return !listed.contains(IdentityOf(old.value, home_));
    });
    return MarkSet(setting, layer, value);
  }
  for (const Sourced& item : items) {
    if (had.contains(IdentityOf(item.value, home_))) continue;
    if (MayGrant(setting, layer, item.value)) {
      setting.items.push_back(item);
    } else if (key.name == "file.read_only") {
      // Its other half, "not written", tightens; inside the project that is all it is meant to do.
      settings_.at("file.extra_deny").items.push_back(item);
      if (StaysInProject(item.value.text)) skipped_.pop_back();
    }
  }
}

bool Settings::MayGrant(const Setting& setting, const PolicyLayer& layer, const Value& value) {
  // Not redacted: the person must see exactly what they agree to.
  const std::string shown = value.kind == Value::Kind::kScalar ? value.text : ToYaml(value);
  grants_.push_back({layer.name, setting.name, shown, layer.SourceOf(value)});
  if (!layer.trusted) skipped_.push_back(setting.name + ": " + Display(value).substr(0, 100));
  return layer.trusted;
}

// A managed value is a limit: it can only make the result stricter.
void Settings::ApplyManaged(Setting& setting, const PolicyLayer& layer, const Value& value) {
  const Key& key = *setting.key;
  if (key.shape.is_collection()) return ApplyManagedList(setting, layer, value);
  if (key.role == Role::kFixed ? setting.layer == Layer::kManaged
                               : Looseness(key, value) > Looseness(key, setting.value)) {
    return;
  }
  if (setting.value.text != value.text) Overrule(setting, setting, layer.SourceOf(value));
  MarkSet(setting, layer, value);
}

void Settings::ApplyManagedList(Setting& setting, const PolicyLayer& layer, const Value& value) {
  const Key& key = *setting.key;
  const std::vector<Sourced> items = ItemsOf(key, layer, value);
  if (key.role == Role::kDenials || key.Has(Key::kManagedAdds)) return Append(setting, items);
  if (IsWordFor(key, value, "auto")) return;

  Sourced limit{{.kind = Value::Kind::kList}, layer.SourceOf(value), layer.layer};
  for (const Sourced& item : items) limit.value.items.push_back(item.value);
  const Value* extra = layer.Find("network.extra_hosts");
  if (key.name == "network.allowed_hosts" && extra != nullptr) {
    std::ranges::copy(extra->items, std::back_inserter(limit.value.items));
  }
  setting.limits.push_back(limit);

  if (setting.open || (key.Has(Key::kPatterns) && setting.layer == Layer::kBuiltIn)) {
    std::erase_if(setting.items, [](const Sourced& old) { return old.layer == Layer::kBuiltIn; });
    Append(setting, items);
    return MarkSet(setting, layer, value);
  }
  if (key.Has(Key::kPatterns)) return;

  std::vector<Sourced>& unwritable = settings_.at("file.extra_deny").items;
  const bool read_only = key.name == "file.read_only";
  const Identities permitted = IdentitiesOf(items, home_);
  std::erase_if(setting.items, [&](const Sourced& item) {
    if (permitted.contains(IdentityOf(item.value, home_))) return false;
    Overrule(setting, item, limit.source);
    if (read_only) unwritable.push_back(item);
    return true;
  });
  if (read_only) unwritable.insert(unwritable.end(), items.begin(), items.end());
}

void Settings::Overrule(const Setting& setting, const Sourced& loser, const std::string& winner) {
  if (loser.layer == Layer::kBuiltIn || loser.layer == Layer::kManaged) return;
  overruled_.push_back(setting.name + ": " + Display(loser.value) + " (" + loser.source +
                       ") is overruled by " + winner);
}

// Where one key could undo what another holds.
void Settings::LimitRelatedKeys() {
  const Setting& required = Get("sandbox.required");
  Setting& enabled = settings_.at("sandbox.enabled");
  if (required.value.text == "true" && enabled.value.text == "false") {
    Overrule(enabled, enabled, "sandbox.required (" + required.source + ")");
    static_cast<Sourced&>(enabled) = static_cast<const Sourced&>(required);
  }

  // "localhost:5432" in a host list grants that port.
  for (const Sourced& limit : Get("network.host_ports").limits) {
    for (const char* name : {"network.allowed_hosts", "network.extra_hosts"}) {
      Setting& hosts = settings_.at(name);
      std::erase_if(hosts.items, [&](const Sourced& item) {
        const HostPattern pattern = ParseHostPattern(item.value.text);
        if (item.layer == Layer::kManaged || !pattern.port || !IsLoopbackHost(pattern.host) ||
            std::ranges::count(limit.value.items, std::to_string(*pattern.port), &Value::text) >
                0) {
          return false;
        }
        Overrule(hosts, item, limit.source);
        return true;
      });
    }
  }

  // A tool in `ask_tools` is asked about even if `allowed_tools` leaves it out.
  for (auto& [name, asked] : settings_) {
    if (asked.key->name != "mcp.servers.*.ask_tools") continue;
    const auto found = settings_.find("mcp.servers." + asked.instance + ".allowed_tools");
    if (found == settings_.end() || found->second.open) continue;
    const Setting& allowed = found->second;
    const Layer listed_by = allowed.limits.empty() ? allowed.layer : Layer::kManaged;
    const Identities tools = IdentitiesOf(allowed.items, home_);
    std::erase_if(asked.items, [&](const Sourced& item) {
      return item.layer != listed_by && !tools.contains(item.value.text);
    });
  }
}

}  // namespace agentjail
