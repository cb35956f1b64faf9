// The scanners of any text: secrets, escapes, globs and the hosts file.
#include <cstdint>
#include <cstdlib>

#include "base/text.h"
#include "policy/files/glob.h"
#include "policy/network/resolver_files.h"
#include "policy/secrets/redact.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  const std::string token = "ghp_a1B2a1B2a1B2a1B2a1B2a1B2a1B2a1B2a1B2";
  if (agentjail::Redact(text + "\n" + token + "\n").find(token) != std::string::npos) std::abort();

  const std::string shown = agentjail::Printable(text);
  if (shown.find_first_of("\033\n\r\a") != std::string::npos) std::abort();
  if (agentjail::ToValidUtf8(shown) != shown) std::abort();

  agentjail::GlobMatch(text.substr(0, size / 2), text.substr(size / 2), '/');
  agentjail::ExpandBraces(text);
  for (const std::string& name : agentjail::NamesInHostsFile(text, agentjail::Address::V4(1))) {
    if (name.empty()) std::abort();
  }
  return 0;
}
