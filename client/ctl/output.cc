#include "client/ctl/output.h"

namespace agentjail::ctl {

std::string DumpJson(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

void PrintJson(const Json& value) { PrintRaw(DumpJson(value) + "\n"); }

}  // namespace agentjail::ctl
