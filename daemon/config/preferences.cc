#include "daemon/config/preferences.h"

#include <plist/plist.h>
#include <pwd.h>

#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail {
namespace {

constexpr int kMaxPreferenceDepth = 16;

template <typename T>
using Allocated = std::unique_ptr<T, void (*)(void*)>;

nlohmann::json PreferenceToJson(plist_t node, const std::string& name, int depth);

nlohmann::json DictionaryToJson(plist_t node, const std::string& name, int depth) {
  plist_dict_iter raw_iterator = nullptr;
  plist_dict_new_iter(node, &raw_iterator);
  const Allocated<void> iterator(raw_iterator, std::free);
  nlohmann::json object = nlohmann::json::object();
  for (;;) {
    char* raw_key = nullptr;
    plist_t value = nullptr;
    plist_dict_next_item(node, iterator.get(), &raw_key, &value);
    const Allocated<char> key(raw_key, std::free);
    if (value == nullptr) return object;
    object[ToValidUtf8(key.get())] = PreferenceToJson(value, name, depth + 1);
  }
}

nlohmann::json PreferenceToJson(plist_t node, const std::string& name, int depth) {
  if (depth > kMaxPreferenceDepth) throw UserError(name + ": nested too deeply for a policy");
  const plist_type type = plist_get_node_type(node);
  if (type == PLIST_DICT) return DictionaryToJson(node, name, depth);
  if (type == PLIST_STRING) return ToValidUtf8(plist_get_string_ptr(node, nullptr));
  if (type == PLIST_BOOLEAN) return plist_bool_val_is_true(node) != 0;
  if (type == PLIST_UINT) {
    uint64_t number = 0;
    plist_get_uint_val(node, &number);
    return number;
  }
  if (type != PLIST_ARRAY) {
    throw UserError(name +
                    ": holds a date, a real number or data; use strings, integers and booleans");
  }
  nlohmann::json items = nlohmann::json::array();
  for (uint32_t i = 0; i < plist_array_get_size(node); ++i) {
    items.push_back(PreferenceToJson(plist_array_get_item(node, i), name, depth + 1));
  }
  return items;
}

}  // namespace

std::vector<std::string> ManagedPreferenceFiles() {
  if (ThisSystem() != System::kMacos) return {};
  static const std::vector<std::string> kFiles = [] {
    const std::string directory = "/Library/Managed Preferences/";
    std::vector<std::string> files;
    if (const passwd* user = getpwuid(geteuid())) {
      files.push_back(directory + user->pw_name + "/agentjail.plist");
    }
    files.push_back(directory + "agentjail.plist");
    return files;
  }();
  return kFiles;
}

PolicyLayer ParsePreferences(std::string_view bytes, const std::string& name) {
  plist_t raw_root = nullptr;
  (bytes.starts_with("bplist") ? plist_from_bin : plist_from_xml)(bytes.data(), bytes.size(),
                                                                  &raw_root);
  const Allocated<void> root(raw_root, plist_free);
  if (plist_get_node_type(root.get()) != PLIST_DICT) {
    throw UserError(name +
                    ": is not a property list with a dictionary at its top; export it again");
  }
  const nlohmann::json entries = DictionaryToJson(root.get(), name, 0);
  PolicyLayer whole{.layer = Layer::kManaged, .name = name};
  for (const auto& [key, value] : entries.items()) {
    if (key.starts_with("Payload")) continue;  // The profile's own.
    PolicyLayer part;
    if (value.is_object()) {
      part = ParseLayer(nlohmann::json{{key, value}}.dump(), Layer::kManaged, name);
    } else {
      part = ParseSetting(key, value.is_string() ? value.get<std::string>() : value.dump(),
                          Layer::kManaged, name);
    }
    for (Assignment& assignment : part.assignments) {
      if (whole.Find(assignment.name()) != nullptr) {
        throw UserError(name + ": sets " + assignment.name() + " twice; keep one");
      }
      whole.assignments.push_back(std::move(assignment));
    }
    whole.notices.insert(whole.notices.end(), part.notices.begin(), part.notices.end());
  }
  return whole;
}

}  // namespace agentjail
