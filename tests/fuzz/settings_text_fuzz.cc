// Agents' settings in JSON and TOML: an edit sets its key, and leaves the others as they were.
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/agents/merge_state.h"
#include "policy/agents/toml.h"

namespace agentjail {
namespace {

void CheckEdit(std::string text, const auto& parse, const auto& set) {
  nlohmann::json wanted;
  try {
    wanted = parse(text, "file");
    set(text, KeyPath{"a", "b"}, nlohmann::json("value"));
  } catch (const UserError&) {
    return;
  }
  wanted["a"]["b"] = "value";
  // As text, since a NaN equals nothing.
  const auto shown = [](const nlohmann::json& value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  if (shown(parse(text, "file")) != shown(wanted)) std::abort();
}

// Whatever one side holds, it stands if the other side changed nothing.
void CheckMerge(const std::string& text) {
  agents::IsCompleteState("a.json", text);
  const char* base = R"({"a": {"b": "old"}})";
  if (agents::MergeState("a.json", {base, base, text}).value_or(text) != text) std::abort();
  agents::MergeState("a.json", {base, text, R"({"a": {"b": "new", "c": 1}})"});
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  agentjail::CheckEdit(text, agentjail::ParseJsonSettings, agentjail::SetJsonMember);
  agentjail::CheckEdit(text, agentjail::agents::ParseToml, agentjail::agents::SetTomlKey);
  agentjail::CheckMerge(text);
  return 0;
}
