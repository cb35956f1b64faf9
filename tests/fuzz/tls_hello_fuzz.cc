#include <cstdlib>

#include "policy/network/opening.h"
#include "policy/network/wire.h"

namespace agentjail {
namespace {

// However a hello arrives, none of it passes as something else before its name is known.
void CheckOpening(std::string_view bytes) {
  const ClientOpening whole = ParseOpening(bytes, 443);
  if (whole.kind != ClientOpening::Kind::kTls) return;
  for (const size_t size : {size_t{1}, size_t{5}, bytes.size() / 2, bytes.size() - 1}) {
    const ClientOpening part = ParseOpening(bytes.substr(0, size), 443);
    if (part.kind == ClientOpening::Kind::kPartialTls) continue;
    if (part.kind != whole.kind || part.server_name != whole.server_name) std::abort();
  }
}

// Random bytes seldom get their lengths to agree, so these are also tried as the extensions.
std::string AsExtensions(std::string_view bytes) {
  constexpr size_t kFixedFields = 38;
  std::string record = "\x16\3\1";
  AppendNumber(record, 4 + kFixedFields + 2 + bytes.size(), 2);
  record += '\1';
  AppendNumber(record, kFixedFields + 2 + bytes.size(), 3);
  record.append(kFixedFields, '\0');
  AppendNumber(record, bytes.size(), 2);
  return record.append(bytes);
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  agentjail::CheckOpening(input);
  agentjail::CheckOpening(agentjail::AsExtensions(input.substr(0, 8192)));
  return 0;
}
