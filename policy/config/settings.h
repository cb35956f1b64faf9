#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/config/layer.h"

namespace agentjail {

// A value, or one item of a list, and where it was written. A map's item is a map of one key.
struct Sourced {
  Value value;
  std::string source = "built-in";
  Layer layer = Layer::kBuiltIn;
};

// One key, after every layer.
struct Setting : Sourced {
  const Key* key = nullptr;
  std::string name;
  std::string instance;
  std::vector<Sourced> items;   // A collection is held here; `source` is who last replaced it.
  bool open = false;            // An allowlist that allows everything.
  std::vector<Sourced> limits;  // Each managed list that caps the items.
};

// What a project's file opens, if it is trusted.
struct Grant {
  std::string file;
  std::string key;
  std::string value;
  std::string source;
};

class Settings {
 public:
  using Map = std::map<std::string, Setting, std::less<>>;

  // Combines `layers`, which are in order, over the built-in values.
  Settings(std::span<const PolicyLayer> layers, std::string home);

  const Setting& Get(std::string_view name) const;
  const Map& all() const { return settings_; }
  const std::string& home() const { return home_; }
  const std::vector<Grant>& grants() const { return grants_; }
  const std::vector<std::string>& notices() const { return notices_; }
  bool managed() const { return managed_; }

  // The notices that say which values lost to managed policy or to `sandbox.required`.
  const std::vector<std::string>& overruled() const { return overruled_; }

  // The notices that say which variables open something.
  const std::vector<std::string>& loosenings() const { return loosenings_; }

 private:
  Setting& Slot(const Assignment& assignment);
  void ApplyPersonal(Setting& setting, const PolicyLayer& layer, const Value& value);
  void ApplyProject(Setting& setting, const PolicyLayer& layer, const Value& value);
  void ApplyProjectList(Setting& setting, const PolicyLayer& layer, const Value& value);
  void ApplyManaged(Setting& setting, const PolicyLayer& layer, const Value& value);
  void ApplyManagedList(Setting& setting, const PolicyLayer& layer, const Value& value);
  void LimitRelatedKeys();
  void NoteLoosening(const Setting& before);

  // Notes a grant, and returns whether the layer may make it.
  bool MayGrant(const Setting& setting, const PolicyLayer& layer, const Value& value);
  void Overrule(const Setting& setting, const Sourced& loser, const std::string& winner);

  std::string home_;
  Map settings_;
  std::vector<Grant> grants_;
  std::vector<std::string> skipped_;  // Of the layer that is being applied.
  std::vector<std::string> notices_;
  std::vector<std::string> overruled_;
  std::vector<std::string> loosenings_;
  bool managed_ = false;
};

// A value on one line, for a person, with any password hidden.
std::string Display(const Value& value);

}  // namespace agentjail
