#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/audit/audit_sink.h"
#include "daemon/http/broker/broker.h"
#include "daemon/http/budget.h"
#include "daemon/http/capture/body.h"
#include "daemon/http/message.h"
#include "policy/spec.h"

namespace agentjail {

inline constexpr char kGatewayRule[] = "network/gateway";
inline constexpr char kHookLostRule[] = "network/hook-lost";
inline constexpr char kTunnelRule[] = "network/tunnel";
inline constexpr char kUpstreamRule[] = "network/upstream";

// What all of one sandbox's requests share. Use it on the network thread.
struct Traffic {
  AuditSink& audit;
  std::shared_ptr<const Spec> spec;
  std::vector<Credential> credentials;
  Budget captures{size_t{64} << 20};
  Budget buffers{size_t{128} << 20};  // HTTP/2 data that waits for a slow peer.
  std::string hook_lost;  // Why the agent's calls would now go unjudged, so that it gets no model.
};

struct Gateway {
  Url upstream;        // Its target has no final slash.
  std::string prefix;  // Unguessable. It comes before the upstream's path.
};

// Where one connection's requests go.
struct Route {
  Peer peer;
  std::optional<Gateway> gateway;
  std::optional<Refusal> failure;  // The server cannot be used, so each request gets this.
};

// Whether the agent's model is there, and its calls are captured by decrypting the connection.
bool IsInterceptedProvider(const Spec& spec, std::string_view host, uint16_t port);

// A row for a connection that carried no request which could be read.
void RecordConnection(Traffic& traffic, const Peer& peer, const char* verdict, std::string rule,
                      std::string reason);

// One request and its response, in any version of HTTP: judges it, puts the credentials in, and
// writes its audit row.
class Exchange {
 public:
  Exchange(Traffic& traffic, const Route& route);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // Rewrites the request for the server, or refuses it.
  std::optional<Refusal> Admit(Head& request);

  // Ends the exchange with an answer of our own.
  Answer Refuse(const Refusal& refusal);

  void OnRequestBody(std::string_view data) { request_body_.Add(data); }
  void OnResponse(Head& response);
  void OnResponseTrailers(Headers& trailers);

  // Both return what to pass on, which lasts until the next call.
  std::string_view OnResponseBody(std::string_view data);
  std::string_view OnResponseBodyEnd();

  // Writes the row, once. Call it before the client gets the last byte, so that whoever asks
  // after the client has exited sees it.
  void Finish(std::string_view error = {});

 private:
  std::optional<Refusal> EnterGateway(const Gateway& gateway, Head& request) const;
  std::optional<Refusal> Judge(Head& request) const;
  void Classify(std::string_view path);
  void AddBodies();

  Traffic& traffic_;
  const Route& route_;
  bool model_call_ = false;   // Captured by default, through the gateway or at the provider's host.
  bool to_provider_ = false;  // The same, or the tunnel's request to any host of the provider.
  bool fetches_settings_ = false;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Head request_;  // With its placeholders.
  std::string response_encoding_;
  Mask mask_;
  CapturedBody request_body_;
  CapturedBody response_body_;
  AuditEvent row_;
  bool finished_ = false;
};

}  // namespace agentjail
