#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "daemon/host/event_loop.h"
#include "daemon/sandbox/companion.h"

namespace agentjail {

class Approvals;

// Serves each sandbox's outside socket: bypasses, the servers of `subprocesses.outside` and the
// clipboard. It must outlive the companions.
class Outside {
 public:
  Outside(EventLoop& loop, Approvals& approvals, const Host& host, AuditSink& audit);

  // Commands that still run are left to finish: their pipes do not pass through the daemon.
  ~Outside();

  // Adds the socket, and whatever leads the agent to it. Call it once the agent is prepared.
  std::unique_ptr<Companion> Prepare(Preparation& preparation);

 private:
  class SandboxListener;
  struct Connection;
  struct Current;

  void Accept(int listener, const std::shared_ptr<Current>& current);
  void Serve(Connection& connection, const std::shared_ptr<Current>& current);

  EventLoop& loop_;
  Approvals& approvals_;
  const Host& host_;
  AuditSink& audit_;
  UniqueFd stopping_;  // Readable once the daemon stops.
  std::mutex mutex_;
  std::list<Connection> connections_;
};

}  // namespace agentjail
