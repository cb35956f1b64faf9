#pragma once

#include <string>

#include "policy/host.h"
#include "policy/spec.h"

namespace agentjail {

// The secret of `spec.provider.keyring`, from the user's own keyring outside. Empty if there is no
// keyring or no such item. It may wait for the user to unlock it, and throws UserError if they
// do not.
std::string ReadKeyringLogin(const Spec& spec, const Host& host);

// The same before it is unwrapped; each platform has its own.
std::string ReadKeyringItem(const Spec& spec, const Host& host, const KeyringLogin& login);

}  // namespace agentjail
