#include "base/error.h"
#include "daemon/host/user_programs.h"
#include "daemon/http/broker/keyring.h"

namespace agentjail {

std::string ReadKeyringItem(const Spec& spec, const Host& host, const KeyringLogin& login) try {
  return AskOutside(spec, host,
                    {"/usr/bin/security", "find-generic-password", "-w", "-s", login.service, "-a",
                     login.account});
} catch (const UserError&) {
  return {};  // It fails in the same way when there is no such item.
}

}  // namespace agentjail
