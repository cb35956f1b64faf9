#include "policy/agents/toml.h"

#include <toml++/toml.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace agentjail::agents {
namespace {

constexpr std::string_view kBom = "\xEF\xBB\xBF";

toml::table ParseTable(std::string_view text, std::string_view file) {
  // The library recurses once for each part of a dotted key, and sets no limit on them.
  constexpr ptrdiff_t kMaxDotsInLine = 1000;
  for (const std::string_view line : Split(text, '\n')) {
    if (std::ranges::count(line, '.') > kMaxDotsInLine) {
      throw UserError(std::string(file) + ": a line has more dots than the limit of 1000");
    }
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw UserError(std::string(file) + ":" + std::to_string(error.source().begin.line) + ": " +
                    std::string(error.description()));
  }
}

nlohmann::json ToJson(const toml::node& node, size_t depth = 0) {
  if (depth > kMaxSettingsDepth) throw UserError("the settings are nested too deeply");
  if (const auto* table = node.as_table()) {
    auto object = nlohmann::json::object();
    for (const auto& [key, value] : *table) object[std::string(key)] = ToJson(value, depth + 1);
    return object;
  }
  if (const auto* array = node.as_array()) {
    auto list = nlohmann::json::array();
    for (const toml::node& item : *array) list.push_back(ToJson(item, depth + 1));
    return list;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* number = node.as_integer()) return number->get();
  if (const auto* number = node.as_floating_point()) return number->get();
  std::ostringstream date;
  date << toml::toml_formatter(node);
  return date.str();
}

std::string DottedKey(std::span<const std::string> path) {
  std::vector<std::string> parts;
  for (const std::string& key : path) {
    const bool bare = !key.empty() && std::ranges::all_of(key, [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '-';
    });
    parts.push_back(bare ? key : nlohmann::json(key).dump());
  }
  return Join(parts, ".");
}

// Columns count characters, from 1.
size_t OffsetOf(std::string_view text, toml::source_position position) {
  size_t offset = text.starts_with(kBom) ? kBom.size() : 0;
  for (size_t line = 1; line < position.line && offset < text.size(); ++line) {
    offset = std::min(text.find('\n', offset), text.size() - 1) + 1;
  }
  for (size_t column = 1; column < position.column && offset < text.size(); ++column) {
    ++offset;
    while (offset < text.size() && (text[offset] & 0xC0) == 0x80) ++offset;
  }
  return offset;
}

const toml::node* NodeAt(const toml::table& root, std::span<const std::string> path) {
  const toml::node* node = &root;
  for (const std::string& key : path) {
    if (node != nullptr) node = node->is_table() ? node->as_table()->get(key) : nullptr;
  }
  return node;
}

// The ways to make the change, best first. Which are valid depends on how the tables were written.
std::vector<std::string> Rewrites(const std::string& text, std::span<const std::string> path,
                                  const nlohmann::json& value) {
  const toml::table root = ParseTable(text, "the settings");
  const auto next_line = [&](size_t offset) { return text.find('\n', offset) + 1; };
  if (const toml::node* node = NodeAt(root, path)) {
    const size_t begin = OffsetOf(text, node->source().begin);
    const size_t end = OffsetOf(text, node->source().end);
    if (!value.is_null()) return {text.substr(0, begin) + TomlValue(value) + text.substr(end)};
    return {text.substr(0, text.rfind('\n', begin) + 1) + text.substr(next_line(end))};
  }
  if (value.is_null()) return {text};

  const std::string newline = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const auto assignment = [&](size_t depth) {
    return DottedKey(path.subspan(depth)) + " = " + TomlValue(value) + newline;
  };
  std::vector<std::string> rewrites;
  if (path.size() > 1) {
    rewrites.push_back(text + newline + "[" + DottedKey(path.first(path.size() - 1)) + "]" +
                       newline + assignment(path.size() - 1));
  }
  for (size_t depth = path.size(); depth-- > 0;) {
    const toml::node* table = NodeAt(root, path.first(depth));
    if (table == nullptr || !table->is_table()) continue;
    const size_t begin =
        OffsetOf(text, depth == 0 ? toml::source_position{} : table->source().begin);
    if (table->as_table()->is_inline()) {
      const std::string member(Trim(assignment(depth)));
      const char* comma = table->as_table()->empty() ? "" : ",";
      rewrites.push_back(std::string(text).insert(begin + 1, " " + member + comma));
    } else {
      rewrites.push_back(
          std::string(text).insert(depth == 0 ? begin : next_line(begin), assignment(depth)));
    }
  }
  return rewrites;
}

}  // namespace

nlohmann::json ParseToml(std::string_view text, std::string_view file) {
  return ToJson(ParseTable(text, file));
}

std::string TomlValue(const nlohmann::json& value) {
  if (!value.is_structured()) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  std::vector<std::string> parts;
  for (const auto& [key, item] : value.items()) {
    parts.push_back((value.is_object() ? DottedKey({&key, 1}) + " = " : "") + TomlValue(item));
  }
  return value.is_object() ? "{" + Join(parts, ", ") + "}" : "[" + Join(parts, ", ") + "]";
}

void SetTomlKey(std::string& text, const KeyPath& path, const nlohmann::json& value) {
  nlohmann::json wanted = ParseToml(text, "the settings");
  nlohmann::json* table = &wanted;
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    table = &(*table)[path[i]];
    if (!table->is_null() && !table->is_object())
      throw UserError("'" + path[i] + "' is not a table");
  }
  (*table)[path.back()] = value;
  if (value.is_null()) table->erase(path.back());

  const std::string ended = text.empty() || text.ends_with('\n') ? text : text + "\n";
  for (std::string& rewrite : Rewrites(ended, path, value)) {
    try {
      if (ParseToml(rewrite, "") != wanted) continue;
    } catch (const UserError&) {
      continue;
    }
    text = std::move(rewrite);
    return;
  }
  throw UserError("cannot change " + DottedKey(path) + " in place");
}

}  // namespace agentjail::agents
