#include "daemon/http/exchange.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "daemon/http/capture/usage.h"
#include "daemon/http/request_rules.h"
#include "daemon/network/plan.h"
#include "policy/network/judge_host.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

constexpr size_t kProviderBodyLimit = size_t{8} << 20;
constexpr size_t kOtherBodyLimit = size_t{64} << 10;
constexpr size_t kLongestRecordedText = 2048;

// What is left of the disk is for rows without bodies.
constexpr uint64_t kDiskReserve = uint64_t{16} << 20;

bool IsDiskNearlyFull(const std::string& directory) {
  struct statvfs disk {};
  return statvfs(directory.c_str(), &disk) == 0 && disk.f_blocks > 0 &&
         disk.f_bavail * disk.f_frsize <
             std::min<uint64_t>(kDiskReserve, disk.f_blocks * disk.f_frsize / 8);
}

// Beneath /api/, Anthropic's host serves settings, logins and telemetry.
bool IsModelCall(const Spec& spec, const Route& route, std::string_view path) {
  if (route.gateway) return true;
  return IsInterceptedProvider(spec, route.peer.host, route.peer.port) &&
         (spec.provider.base_url_is_custom || !IsBeneath("/api/", path));
}

bool IsTunnelledProvider(const Spec& spec, const Route& route) {
  if (!spec.policy->network.tunnel) return false;
  const auto base = ParseUrl(spec.provider.base_url);
  if (base && base->host == route.peer.host && base->port == route.peer.port) return true;
  return std::ranges::any_of(spec.provider.hosts, [&](const std::string& host) {
    const auto pattern = TryParseHostPattern(host);
    return pattern && pattern->Matches(route.peer.host, route.peer.port);
  });
}

size_t BodyLimit(const Spec& spec, bool to_provider) {
  if (to_provider) return kProviderBodyLimit;
  return spec.policy->network.tunnel ? kOtherBodyLimit : 0;
}

std::string NameOf(const Peer& peer) {
  const bool usual = peer.port == (peer.tls ? 443 : 80);
  if (!usual) return FormatHostPort(peer.host, peer.port);
  return peer.host.find(':') == std::string::npos ? peer.host : "[" + peer.host + "]";
}

std::string ListHeaders(const Headers& headers) {
  std::string text;
  for (const Header& header : headers) {
    if (header.name.starts_with(':')) continue;
    text += header.name + ": " + (IsSecretKey(header.name) ? "[redacted]" : header.value) + "\n";
  }
  return text;
}

// Redacted before it is cut, or the start of a secret would pass for plain text.
std::string StartOfReply(std::string_view reply) {
  std::string text = Redact(reply);
  if (text.size() <= kLongestRecordedText) return text;
  size_t end = kLongestRecordedText;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  return text.substr(0, end) + "...";
}

// Turns "GET http://host/path" into the usual form, keeping the host for the check.
void ReduceAbsoluteTarget(Head& request) {
  const auto url = ParseUrl(request.target);
  if (!url) return;
  request.target = url->target.starts_with('/') ? url->target : "/" + url->target;
  if (!JudgeNamedHost(url->host, request)) RemoveHeader(request.headers, "host");
  request.headers.insert(request.headers.begin(), {"Host", url->authority});
}

}  // namespace

bool IsInterceptedProvider(const Spec& spec, std::string_view host, uint16_t port) {
  if (!spec.provider.intercepted) return false;
  const auto base = HostOfUrl(spec.provider.base_url);
  return base && base->port == port &&
         (base->host == host || (IsLoopbackHost(base->host) && IsLoopbackHost(host)));
}

void RecordConnection(Traffic& traffic, const Peer& peer, const char* verdict, std::string rule,
                      std::string reason) {
  traffic.audit.RecordSoon({.session = traffic.spec->id,
                            .kind = "net",
                            .verdict = verdict,
                            .rule = std::move(rule),
                            .subject = FormatHostPort(peer.host, peer.port),
                            .reason = std::move(reason)});
}

Exchange::Exchange(Traffic& traffic, const Route& route)
    : traffic_(traffic),
      route_(route),
      request_body_(traffic.captures, 0),
      response_body_(traffic.captures, 0),
      row_{.session = traffic.spec->id, .kind = "net", .verdict = "allow", .rule = kTunnelRule} {}

void Exchange::Classify(std::string_view path) {
  const Spec& spec = *traffic_.spec;
  model_call_ = IsModelCall(spec, route_, path);
  to_provider_ = model_call_ || IsTunnelledProvider(spec, route_);
  fetches_settings_ = spec.provider.judge_settings != nullptr &&
                      path == spec.provider.settings_path &&
                      IsInterceptedProvider(spec, route_.peer.host, route_.peer.port);
  if (to_provider_) row_.kind = "provider";
  if (model_call_) row_.rule = kGatewayRule;
  request_body_.SetLimit(BodyLimit(spec, to_provider_));
  response_body_.SetLimit(BodyLimit(spec, to_provider_ || fetches_settings_));
}

Exchange::~Exchange() {
  try {
    Finish("the connection ended before the response did");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): only memory can be lacking.
  }
}

std::optional<Refusal> Exchange::EnterGateway(const Gateway& gateway, Head& request) const {
  const bool knows_prefix = request.target.starts_with(gateway.prefix);
  if (knows_prefix) request.target.erase(0, gateway.prefix.size());
  if (!request.target.starts_with('/')) request.target.insert(0, "/");
  const std::string_view path = PathOf(request.target);
  if (!knows_prefix || !IsPlainPath(path) || !IsBeneath(gateway.upstream.target, path)) {
    return Refusal{403, kGatewayRule, "the gateway serves only the base URL that it was given"};
  }
  RemoveHeader(request.headers, "host");
  request.headers.insert(request.headers.begin(), {"Host", gateway.upstream.authority});
  return std::nullopt;
}

std::optional<Refusal> Exchange::Judge(Head& request) const {
  const Peer& peer = route_.peer;
  if (request.version != "HTTP/2") ReduceAbsoluteTarget(request);
  if (request.method == "CONNECT" || (!request.target.starts_with('/') && request.target != "*")) {
    return Refusal{403, kHostHeaderRule, peer.host + " may not be used as a proxy"};
  }
  auto refusal =
      route_.gateway
          ? EnterGateway(*route_.gateway, request)
          : JudgeNamedHost(peer.host, request, IsLoopbackHost(peer.host) ? net::MachineName() : "");
  if (!refusal)
    refusal = JudgeRequest(traffic_.spec->policy->network, peer.host, peer.port, request);
  return refusal ? refusal : route_.failure;
}

std::optional<Refusal> Exchange::Admit(Head& request) {
  auto refusal = Judge(request);
  request_ = request;
  const std::string_view path = PathOf(request_.target);
  Classify(path);
  if (refusal) return refusal;
  if (model_call_ && !traffic_.hook_lost.empty()) {
    return Refusal{403, kHookLostRule, traffic_.hook_lost};
  }
  if (model_call_ && path.ends_with("/responses") &&
      !FindHeader(request.headers, "upgrade").empty()) {
    // Codex then makes the call over HTTP, where it can be recorded.
    return Refusal{426, kGatewayRule, "the gateway takes model calls over HTTP, not WebSocket"};
  }

  Swap swap = SwapCredentials(traffic_.credentials, *traffic_.spec->policy, route_.peer, request);
  if (swap.refusal) return swap.refusal;
  if (!swap.names.empty()) row_.details["brokered"] = Join(swap.names, ", ");
  mask_ = std::move(swap.mask);
  if (model_call_ || fetches_settings_ || !mask_.empty()) {
    // The response must be readable as it passes.
    RemoveHeader(request.headers, "accept-encoding");
    request.headers.push_back({"accept-encoding", "identity"});
  }
  return std::nullopt;
}

Answer Exchange::Refuse(const Refusal& refusal) {
  if (refusal.status != 426) row_.verdict = "deny";
  row_.rule = refusal.rule;
  row_.figures["status"] = refusal.status;
  Finish(refusal.reason);
  return Explain(refusal, request_, model_call_);
}

void Exchange::OnResponse(Head& response) {
  mask_.Apply(response.reason);
  for (Header& header : response.headers) mask_.Apply(header.value);
  row_.figures["status"] = response.status;
  row_.details["response_headers"] = ListHeaders(response.headers);
  response_encoding_ = FindHeader(response.headers, "content-encoding");
  const std::string_view grpc_status = FindHeader(response.headers, "grpc-status");
  if (!grpc_status.empty()) row_.details["grpc_status"] = grpc_status;
}

void Exchange::OnResponseTrailers(Headers& trailers) {
  if (trailers.empty()) return;
  for (Header& header : trailers) mask_.Apply(header.value);
  row_.details["response_trailers"] = ListHeaders(trailers);
  const std::string_view grpc_status = FindHeader(trailers, "grpc-status");
  if (!grpc_status.empty()) row_.details["grpc_status"] = grpc_status;
}

std::string_view Exchange::OnResponseBody(std::string_view data) {
  data = mask_.Pass(data);
  response_body_.Add(data);
  return data;
}

std::string_view Exchange::OnResponseBodyEnd() {
  const std::string_view rest = mask_.Drain();
  response_body_.Add(rest);
  return rest;
}

void Exchange::AddBodies() {
  auto request = request_body_.Decode(FindHeader(request_.headers, "content-encoding"));
  auto response = response_body_.Decode(response_encoding_);
  if (fetches_settings_) {
    std::string objection = traffic_.spec->provider.judge_settings(response.text);
    if (!objection.empty()) traffic_.hook_lost = std::move(objection);
    if (!to_provider_) return;
  }
  if (!request.note.empty()) row_.details["request_capture"] = request.note;
  if (!response.note.empty()) row_.details["response_capture"] = response.note;
  if (to_provider_) {
    ModelUsage usage = ReadModelUsage(PathOf(request_.target), request.text, response.text);
    if (!usage.model.empty()) row_.details["model"] = usage.model;
    row_.figures.merge(usage.tokens);
    if (!usage.text.empty()) row_.details["reply"] = StartOfReply(usage.text);
    if (!usage.call_ids.empty()) row_.details["call_ids"] = Join(usage.call_ids, " ");
    if (!usage.tools.empty()) row_.details["tools"] = Join(usage.tools, " ");
  }
  if (request.text.empty() && response.text.empty()) return;
  if (IsDiskNearlyFull(traffic_.spec->state_directory)) {
    row_.reason += "; bodies not stored: the disk is full";
    return;
  }
  row_.request_body = std::move(request.text);
  row_.response_body = std::move(response.text);
}

void Exchange::Finish(std::string_view error) {
  if (std::exchange(finished_, true)) return;
  const std::string_view path = PathOf(request_.target);
  row_.subject = request_.method.substr(0, 32) + " " + NameOf(route_.peer) +
                 std::string(path.substr(0, kLongestRecordedText));
  row_.reason = error.empty() ? "status " + std::to_string(row_.figures["status"]) : error;
  if (path.size() < request_.target.size()) {
    row_.details["query"] = request_.target.substr(path.size(), kLongestRecordedText);
  }
  row_.details["protocol"] = request_.version;
  row_.details["scheme"] = route_.peer.tls ? "https" : "http";
  row_.details["request_headers"] = ListHeaders(request_.headers);
  row_.figures["request_bytes"] = request_body_.size();
  row_.figures["response_bytes"] = response_body_.size();
  row_.figures["elapsed_ms"] =
      (std::chrono::steady_clock::now() - started_) / std::chrono::milliseconds(1);
  AddBodies();
  traffic_.audit.RecordSoon(std::move(row_));
}

}  // namespace agentjail
