#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "client/ctl/terminal.h"

namespace agentjail::ctl {

using Json = nlohmann::ordered_json;

// On one line, in ASCII, so that recorded text cannot drive a terminal.
std::string DumpJson(const Json& value);
void PrintJson(const Json& value);

Json JsonList(const auto& texts) { return std::vector<std::string>(texts.begin(), texts.end()); }

void WarnAll(const auto& notices) {
  for (const std::string& notice : notices) Warn(notice);
}

}  // namespace agentjail::ctl
