#pragma once

#include <string>
#include <vector>

#include "daemon/http/broker/broker.h"
#include "daemon/sandbox/companion.h"

// Each of these finds one kind of credential outside, gives the sandbox its placeholder and the
// settings that go with it, and adds it to `credentials`.
namespace agentjail {

using Credentials = std::vector<Credential>;

void BrokerBindings(Preparation& preparation, Credentials& credentials);
void BrokerProviderKeys(Preparation& preparation, Credentials& credentials);
void BrokerKeyringLogin(Preparation& preparation, Credentials& credentials);
void BrokerGit(Preparation& preparation, Credentials& credentials);
void BrokerGh(Preparation& preparation, Credentials& credentials);
void BrokerRegistries(Preparation& preparation, Credentials& credentials);

// Lets `credential` go to the host of the provider's base URL, if it has one.
void SendToBaseUrl(const Provider& provider, Credential& credential);

// The ssh agent keeps the keys, so there is nothing to swap.
void ShareSshAgent(Preparation& preparation);

// A small settings file, through any links. Nothing if it is absent.
std::optional<std::string> ReadSettingsFile(const Host& host, const std::string& path);

// $XDG_CONFIG_HOME, or its default.
std::string ConfigHome(const Spec& spec);

}  // namespace agentjail
