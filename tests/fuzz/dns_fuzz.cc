#include <cstdlib>

#include "policy/network/dns_message.h"
#include "policy/network/name_table.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  agentjail::NameTable().Restore(std::string(agentjail::NameTable::kSavedHeader).append(input));

  const agentjail::Address addresses[] = {agentjail::Address::V4(1)};
  const auto query = agentjail::ParseDnsQuery(input);
  const std::string reply = query ? DnsReply(*query, agentjail::DnsStatus::kOk, addresses)
                                  : agentjail::DnsRejection(input);
  // A reply fits a plain UDP message, and is never itself answered.
  if (reply.size() > 512 || agentjail::ParseDnsQuery(reply)) std::abort();
  if (!agentjail::DnsRejection(reply).empty()) std::abort();
  return 0;
}
