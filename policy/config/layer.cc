#include "policy/config/layer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "policy/config/encoding.h"

namespace agentjail {
namespace {

constexpr std::string_view kNetworkVariablePrefix = "AGENTJAIL_NETWORK_";

std::vector<std::string> KeyNames() {
  std::vector<std::string> names;
  for (const Key& key : Keys()) names.push_back(key.name);
  for (const KeyAlias& alias : KeyAliases()) names.push_back(alias.name);
  return names;
}

// What may be written beneath `prefix`, which is empty or ends in a dot.
std::vector<std::string> NamesBeneath(const std::string& prefix) {
  static const std::vector<std::string> all = KeyNames();
  std::vector<std::string> names;
  for (const std::string& name : all) {
    if (!name.starts_with(prefix)) continue;
    std::string part = name.substr(prefix.size(), name.find('.', prefix.size()) - prefix.size());
    if (std::ranges::count(names, part) == 0) names.push_back(std::move(part));
  }
  return names;
}

std::string AdviceOnKey(const std::string& prefix, const std::string& word) {
  if (word == "<<") return "YAML merge keys are not supported; write the keys out";
  if (const size_t dot = word.rfind('.'); dot != word.npos && FindKey(prefix + word) != nullptr) {
    return "write '" + word.substr(dot + 1) + ":' indented beneath '" + word.substr(0, dot) + ":'";
  }
  const std::vector<std::string> sections = NamesBeneath("");
  if (std::ranges::count(sections, word) > 0) return "it belongs at the top level, unindented";
  std::vector<std::string> homes;
  for (const std::string& section : sections) {
    if (FindKey(section + "." + word) != nullptr) homes.push_back("'" + section + ":'");
  }
  if (!homes.empty()) return "it belongs indented beneath " + Join(homes, " or ");
  return Suggest(word, NamesBeneath(prefix));
}

class LayerReader {
 public:
  explicit LayerReader(PolicyLayer& layer) : layer_(layer) {}

  void ReadSection(const Value& section, const std::string& prefix, const std::string& instance) {
    const std::string title = prefix.substr(0, prefix.size() - 1);
    if (section.kind == Value::Kind::kNull) return;
    if (title == "credentials" && section.kind == Value::Kind::kList) {
      return Assign(RequireKey("credentials.bindings"), "", section);
    }
    if (section.kind == Value::Kind::kList && section.items.empty()) return;
    const std::vector<std::string> known = NamesBeneath(prefix);
    if (section.kind != Value::Kind::kMap) {
      Reject(layer_.name, section,
             (title.empty() ? "a policy" : title) + " is made of `key: value` lines, with a " +
                 "space after the colon; write one such as `" +
                 (known[0] == "*" ? "NAME" : known[0]) + ":`");
    }
    for (size_t i = 0; i < section.keys.size(); ++i) {
      const Value& name = section.keys[i];
      if (known[0] == "*") {
        ReadSection(section.items[i], prefix + "*.", Conform(name, {}, title, layer_.name).text);
      } else if (std::ranges::count(known, name.text) == 0) {
        Reject(layer_.name, name,
               "unknown key '" + prefix + name.text.substr(0, 100) + "'; " +
                   AdviceOnKey(prefix, name.text));
      } else if (const Key* key = FindKey(prefix + name.text)) {
        Assign(*key, instance, section.items[i]);
      } else {
        ReadSection(section.items[i], prefix + name.text + ".", instance);
      }
    }
  }

  void Assign(const Key& key, const std::string& instance, const Value& written) {
    if (written.kind == Value::Kind::kNull) return;
    Assignment assignment{&key, instance};
    const std::string name = assignment.name();
    assignment.value = Conform(written, key.shape, name, layer_.name);
    if (key.Has(Key::kManagedOnly) && layer_.layer != Layer::kManaged) {
      Reject(layer_.name, written, name + " can be set only by managed policy; remove it");
    }
    if (key.Has(Key::kNotInProject) && layer_.layer == Layer::kProject) {
      return Notice(written, name + " is ignored in a project; set it in your own policy");
    }
    WarnIfNotEnforced(key, assignment.value);
    const auto earlier = std::ranges::find(layer_.assignments, &key, &Assignment::key);
    if (!instance.empty() || earlier == layer_.assignments.end()) {
      layer_.assignments.push_back(std::move(assignment));
      return;
    }
    // The same key under its other spelling.
    if (earlier->value.text != assignment.value.text) {
      Reject(layer_.name, written,
             name + " has another value on line " + std::to_string(earlier->value.line) +
                 ", under its other name; keep one of them");
    }
    for (Value& item : assignment.value.items) earlier->value.items.push_back(std::move(item));
  }

 private:
  void Notice(const Value& where, const std::string& message) {
    layer_.notices.push_back(layer_.SourceOf(where) + ": " + message);
  }

  void WarnIfNotEnforced(const Key& key, const Value& value) {
    const bool says_something =
        key.shape.is_collection() ? !value.items.empty() : value.text != key.fallback;
    if (key.Has(Key::kNotEnforced) && says_something) Notice(value, key.name + " is not enforced");
    if (key.name != "credentials.bindings") return;
    for (const Value& binding : value.items) {
      for (const std::string field : {"violation", "ttl"}) {
        const Value* set = binding.Find(field);
        if (set != nullptr) Notice(*set, "a credential's " + field + " is not enforced");
      }
    }
  }

  PolicyLayer& layer_;
};

void ForgetPositions(Value& value) {
  value.line = 0;
  for (Value& item : value.items) ForgetPositions(item);
}

Value ReadSettingText(const Shape& shape, std::string_view text, const std::string& name) {
  text = Trim(text);
  if (!shape.is_collection() || std::ranges::count(shape.words, ToLower(text)) > 0) {
    return Scalar(std::string(text));
  }
  if (text.starts_with('{') || (text.starts_with('[') && text.ends_with(']'))) {
    Value value = ParseDocument(text, name);
    ForgetPositions(value);
    return value;
  }
  Value list{.kind = Value::Kind::kList};
  for (const std::string_view piece : Split(text, ',')) {
    if (!Trim(piece).empty()) list.items.push_back(Scalar(std::string(Trim(piece))));
  }
  return list;
}

}  // namespace

std::string Assignment::name() const {
  std::string name = key->name;
  if (const size_t star = name.find('*'); star != name.npos) name.replace(star, 1, instance);
  return name;
}

const Value* PolicyLayer::Find(std::string_view key) const {
  const auto found = std::ranges::find(assignments, FindKey(key), &Assignment::key);
  return found == assignments.end() ? nullptr : &found->value;
}

std::string PolicyLayer::SourceOf(const Value& value) const {
  return value.line == 0 ? name : name + ":" + std::to_string(value.line);
}

PolicyLayer ParseLayer(std::string_view bytes, Layer layer, std::string name) {
  if (bytes.size() > kMaxPolicyBytes) {
    throw UserError(name + ": larger than the limit of 1 MiB; shorten it");
  }
  PolicyLayer result{.layer = layer, .name = std::move(name)};
  LayerReader(result).ReadSection(ParseDocument(Decode(bytes).text, result.name), "", "");
  return result;
}

PolicyLayer ParseSetting(std::string_view key_name, std::string_view text, Layer layer,
                         std::string name) {
  const Key& key = RequireKey(key_name);
  PolicyLayer result{.layer = layer, .name = std::move(name)};
  LayerReader(result).Assign(key, "", ReadSettingText(key.shape, text, result.name));
  return result;
}

bool IsPolicyVariable(std::string_view name) {
  return name.starts_with(kNetworkVariablePrefix) || name == "AGENTJAIL_NETPROXY" ||
         name == "AGENTJAIL_TUNNEL_IPV6";
}

PolicyLayer ParseVariable(std::string_view name, std::string_view text) {
  const size_t start =
      name.starts_with(kNetworkVariablePrefix) ? kNetworkVariablePrefix.size() : name.find('_') + 1;
  const std::string word = ToLower(name.substr(start));
  if (FindKey("network." + word) == nullptr) {
    throw UserError(std::string(name) + ": there is no key network." + word + "; " +
                    Suggest(word, NamesBeneath("network.")));
  }
  return ParseSetting("network." + word, text, Layer::kEnvironment, std::string(name));
}

const Key& RequireKey(std::string_view name) {
  const Key* key = FindKey(name);
  if (key != nullptr && name.find('*') == name.npos) return *key;
  throw UserError("unknown key '" + std::string(name) + "'; " + Suggest(name, KeyNames()));
}

std::string_view LayerName(Layer layer) {
  constexpr std::array kNames = {"built-in", "user", "project", "environment", "flag", "managed"};
  return kNames.at(static_cast<size_t>(layer));
}

}  // namespace agentjail
