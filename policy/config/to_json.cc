#include "policy/config/to_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace agentjail {
namespace {

using Json = nlohmann::json;

Json JsonOf(const Value& value, const Shape& shape) {
  if (value.kind == Value::Kind::kNull) return nullptr;
  if (shape.type == Shape::Type::kBool) return value.text == "true";
  if (shape.type == Shape::Type::kInteger) return std::stol(value.text);
  if (shape.type == Shape::Type::kNumber) return std::strtod(value.text.c_str(), nullptr);
  if (value.kind == Value::Kind::kScalar) return Display(value);
  if (value.kind == Value::Kind::kList) {
    Json list = Json::array();
    for (const Value& item : value.items) list.push_back(JsonOf(item, shape.children[0]));
    return list;
  }
  Json map = Json::object();
  for (size_t i = 0; i < value.keys.size(); ++i) {
    const std::string& name = value.keys[i].text;
    const auto field = std::ranges::find(shape.children, name, &Shape::field);
    map[name] = JsonOf(value.items[i], field == shape.children.end() ? shape.children[0] : *field);
  }
  return map;
}

Json SectionSchema() { return {{"type", {"object", "null"}}, {"additionalProperties", false}}; }

Json SchemaOf(const Shape& shape) {
  Json schema = Json::object();
  const auto typed = [&](const char* type) { schema["type"] = {type, "null"}; };
  switch (shape.type) {
    case Shape::Type::kBool:
      typed("boolean");
      break;
    case Shape::Type::kChoice:
      schema["enum"] = shape.words;
      schema["enum"].push_back(nullptr);
      break;
    case Shape::Type::kText:
      schema["type"] = {"string", "number", "null"};
      break;
    case Shape::Type::kInteger:
    case Shape::Type::kNumber:
      typed(shape.type == Shape::Type::kInteger ? "integer" : "number");
      schema["minimum"] = shape.minimum;
      schema["maximum"] = shape.maximum;
      break;
    case Shape::Type::kList:
      typed("array");
      schema["items"] = SchemaOf(shape.children[0]);
      if (!shape.words.empty()) return {{"anyOf", {schema, {{"enum", shape.words}}}}};
      break;
    case Shape::Type::kMap:
      typed("object");
      schema["additionalProperties"] = SchemaOf(shape.children[0]);
      break;
    case Shape::Type::kRecord:
      schema = SectionSchema();
      for (const Shape& field : shape.children) {
        schema["properties"][field.field] = SchemaOf(field);
        if (field.required) schema["required"].push_back(field.field);
      }
      break;
  }
  return schema;
}

void AddToSchema(Json& root, std::string_view name, const Key& key, const std::string& help) {
  Json* at = &root;
  for (const std::string_view part : Split(name, '.')) {
    at = part == "*" ? &(*at)["additionalProperties"] : &(*at)["properties"][std::string(part)];
    if (!at->is_object()) *at = SectionSchema();
  }
  *at = SchemaOf(key.shape);
  (*at)["description"] = help;
  if (!key.fallback.empty() && !key.shape.is_collection()) {
    (*at)["default"] = JsonOf(Scalar(key.fallback), key.shape);
  }
}

}  // namespace

std::string ToJson(const Setting& setting) {
  const Shape& shape = setting.key->shape;
  if (setting.open && !shape.words.empty()) return Json(shape.words[0]).dump();
  if (!shape.is_collection()) return JsonOf(setting.value, shape).dump();
  Json whole = shape.type == Shape::Type::kMap ? Json::object() : Json::array();
  for (const Sourced& item : setting.items) {
    if (whole.is_object()) {
      whole.update(JsonOf(item.value, shape));
    } else {
      whole.push_back(JsonOf(item.value, shape.children[0]));
    }
  }
  return whole.dump();
}

std::string PolicyJsonSchema() {
  Json root = SectionSchema();
  root["$schema"] = "http://json-schema.org/draft-07/schema#";
  root["title"] = "agentjail policy";
  for (const Key& key : Keys()) AddToSchema(root, key.name, key, key.help);
  for (const KeyAlias& alias : KeyAliases()) {
    AddToSchema(root, alias.name, RequireKey(alias.key), "The same as " + alias.key);
  }
  // The section may also be the list of bindings alone.
  Json& credentials = root["properties"]["credentials"];
  credentials["type"].push_back("array");
  credentials["items"] = credentials["properties"]["bindings"]["items"];
  return root.dump(2) + "\n";
}

}  // namespace agentjail
