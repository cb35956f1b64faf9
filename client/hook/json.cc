#include "client/hook/json.h"

#include <algorithm>
#include <charconv>

#define JSON_NO_IO  // Streams would add their start-up to every launch and hook call.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace agentjail::hook {
namespace {

constexpr size_t kEscapeLength = 6;  // \uXXXX

// The code unit of the \u escape at `position`, or 0.
unsigned EscapeAt(std::string_view text, size_t position) {
  if (position + kEscapeLength > text.size() || text.substr(position, 2) != "\\u") return 0;
  unsigned unit = 0;
  std::from_chars(text.data() + position + 2, text.data() + position + kEscapeLength, unit, 16);
  return unit;
}

bool IsHighSurrogate(unsigned unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool IsLowSurrogate(unsigned unit) { return unit >= 0xDC00 && unit < 0xE000; }

// JavaScript writes half a surrogate pair when it cuts a string, and the parser refuses one.
// Returns the position of the quote that ends the string starting at `position`.
size_t MendString(std::string& text, size_t position) {
  const char* const data = text.data();
  for (const size_t size = text.size(); position < size && data[position] != '"'; ++position) {
    if (data[position] != '\\') continue;
    if (data[position + 1] != 'u') {
      ++position;
      continue;
    }
    const unsigned unit = EscapeAt(text, position);
    if (IsHighSurrogate(unit) && IsLowSurrogate(EscapeAt(text, position + kEscapeLength))) {
      position += kEscapeLength;
    } else if (IsHighSurrogate(unit) || IsLowSurrogate(unit)) {
      std::copy_n("FFFD", 4, text.data() + position + 2);
    }
    ++position;
  }
  return position;
}

void MendAndCheckLimits(std::string& text) {
  size_t depth = 0;
  size_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') i = MendString(text, i + 1);
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxPayloadDepth) {
      throw UserError("the payload is nested deeper than the limit of " +
                      std::to_string(kMaxPayloadDepth) + " levels");
    }
    if ((c == ',' || c == '[' || c == '{') && ++values > kMaxPayloadValues) {
      throw UserError("the payload has more values than the limit of " +
                      std::to_string(kMaxPayloadValues));
    }
  }
}

bool IsAscii(std::string_view text) {
  unsigned char bits = 0;
  for (const char c : text) bits |= c;
  return bits < 0x80;
}

void CollectTexts(const nlohmann::json& value, std::vector<std::string_view>& texts) {
  if (value.is_string()) texts.emplace_back(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (const auto& child : value) CollectTexts(child, texts);
}

void CutTexts(nlohmann::json& value, size_t longest) {
  if (value.is_string()) {
    auto& text = value.get_ref<std::string&>();
    text.resize(std::min(text.size(), longest));
  }
  if (!value.is_structured()) return;
  for (auto& child : value) CutTexts(child, longest);
}

std::string Dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Json Json::Parse(std::string_view text) {
  if (Trim(text).empty()) throw UserError("the payload is empty; send the event as JSON on stdin");
  std::string mended = IsAscii(text) ? std::string(text) : ToValidUtf8(text);
  MendAndCheckLimits(mended);
  try {
    return Json(std::make_shared<const nlohmann::json>(nlohmann::json::parse(mended)));
  } catch (const nlohmann::json::parse_error& error) {
    // The library's message would quote the payload, which may be huge or secret.
    throw UserError("the payload is not valid JSON at byte " + std::to_string(error.byte));
  } catch (const nlohmann::json::out_of_range&) {
    throw UserError("the payload holds a number that is out of range");
  }
}

Json Json::FromText(std::string text) {
  return Json(std::make_shared<const nlohmann::json>(std::move(text)));
}

Json Json::operator[](std::string_view key) const {
  if (!is_object()) return {};
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return {};
  return Json(std::shared_ptr<const nlohmann::json>(value_, &*found));
}

bool Json::is_object() const { return value_ && value_->is_object(); }
bool Json::is_text() const { return value_ && value_->is_string(); }

std::string_view Json::text() const {
  return is_text() ? value_->get_ref<const std::string&>() : std::string_view();
}

std::vector<std::string_view> Json::Texts() const {
  std::vector<std::string_view> texts;
  if (value_) CollectTexts(*value_, texts);
  return texts;
}

std::string Json::Abridged(size_t longest_text) const {
  if (!value_) return "{}";
  nlohmann::json copy = *value_;
  CutTexts(copy, longest_text);
  return Dump(copy);
}

std::string JsonObject(
    std::initializer_list<std::pair<std::string_view, std::string_view>> members) {
  std::string object = "{";
  for (const auto& [key, value] : members) {
    if (object.size() > 1) object += ',';
    object += Dump(key) + ":" + Dump(value);
  }
  return object + "}";
}

}  // namespace agentjail::hook
