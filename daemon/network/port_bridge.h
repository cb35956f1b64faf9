#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/network/acceptor.h"
#include "daemon/network/namespace.h"
#include "daemon/network/relay.h"

namespace agentjail::net {

// Joins the sandbox's loopback to the host's, one port at a time. A forwarded port is the host's,
// shown inside; a published port is the sandbox's, shown outside. No port is both.
class PortBridge {
 public:
  PortBridge(Scope& services, Egress& egress, Acceptor& acceptor, Relay& relay,
             const Namespace& inside)
      : services_(services), egress_(egress), acceptor_(acceptor), relay_(relay), inside_(inside) {}

  // Takes a listener that the launcher made for one of the host's ports.
  void AdoptForwarded(UniqueFd listener);

  // From now on Publish is called whenever the sandbox starts to listen.
  void RelyOnReports() { reported_ = true; }

  // Each brings its side in line with the policy and with what listens now.
  void Forward();
  void Publish();

  // Frees the host's ports.
  void Unpublish();

 private:
  struct Port {
    std::vector<std::shared_ptr<Descriptor>> listeners;  // Empty if the port was taken.
    std::vector<ListeningSocket> servers;                // Inside, for a published port.
  };

  bool MayPublish(uint16_t port) const;
  void OpenForwarded(uint16_t number);
  void OpenPublished(uint16_t number, Port& port);
  Task<> CarryInward(Socket client, uint16_t port);
  bool NeedsPolling() const;
  void PollIfNeeded();
  Task<> Poll();

  Scope& services_;
  Egress& egress_;
  Acceptor& acceptor_;
  Relay& relay_;
  const Namespace& inside_;
  std::optional<ListenerScanner> host_scanner_;
  std::optional<ListenerScanner> inside_scanner_;
  std::map<uint16_t, Port> forwarded_;
  std::map<uint16_t, Port> published_;
  bool reported_ = false;
  bool polling_ = false;
};

}  // namespace agentjail::net
