#pragma once

#include "client/ctl/output.h"
#include "proto/control.pb.h"

namespace agentjail::ctl {

// Both show the settings that `prefix` names: a key, a section, or all if it is empty.

// By key, with its value and source.
Json SettingsJson(const v1::PolicyDescription& policy, std::string_view prefix);

// Key, value and source; a list has a row for each item. `brief` counts built-in items instead.
std::vector<TableRow> SettingsTable(const v1::PolicyDescription& policy, std::string_view prefix,
                                    bool brief);

}  // namespace agentjail::ctl
