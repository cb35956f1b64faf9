#include "client/rpc/call.h"

#include <google/protobuf/message_lite.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/percent.h"
#include "base/state.h"

namespace agentjail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kPrefixBytes = 5;  // A compression flag and a big-endian length.
constexpr int32_t kWindowBytes = 1 << 30;
constexpr std::string_view kCancelled = "1";  // By a daemon that is stopping.
constexpr std::string_view kUnavailable = "14";
constexpr std::string_view kUnimplemented = "12";

// Making one of these twice does no harm. The bound is for a call that is itself what kills.
constexpr std::array kRepeatable = {"/Evaluate", "/Explain", "/Launch", "/Narrow"};
constexpr int kMaxAttempts = 5;

class HungUp : public DaemonUnreachable {
 public:
  HungUp() : DaemonUnreachable("the agentjail daemon closed the connection before it answered") {}
};

struct Exchange {
  std::string_view unsent;
  std::string body;
  std::string status;
  std::string message;
  bool closed = false;
};

std::string FrameMessage(const google::protobuf::MessageLite& message) {
  std::string framed(kPrefixBytes, '\0');
  message.AppendToString(&framed);
  const size_t length = framed.size() - kPrefixBytes;
  for (size_t i = 1; i < kPrefixBytes; ++i) framed[i] = static_cast<char>(length >> (32 - 8 * i));
  return framed;
}

nghttp2_nv Header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NO_INDEX};
}

ssize_t ProvideBody(nghttp2_session*, int32_t, uint8_t* buffer, size_t capacity, uint32_t* flags,
                    nghttp2_data_source*, void* user) {
  std::string_view& unsent = static_cast<Exchange*>(user)->unsent;
  const size_t count = unsent.copy(reinterpret_cast<char*>(buffer), capacity);
  unsent.remove_prefix(count);
  if (unsent.empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(count);
}

int OnHeader(nghttp2_session*, const nghttp2_frame*, const uint8_t* name, size_t name_size,
             const uint8_t* value, size_t value_size, uint8_t, void* user) {
  auto& exchange = *static_cast<Exchange*>(user);
  const std::string_view key(reinterpret_cast<const char*>(name), name_size);
  const std::string_view text(reinterpret_cast<const char*>(value), value_size);
  if (key == "grpc-status") exchange.status = text;
  if (key == "grpc-message") exchange.message = PercentDecode(text);
  return 0;
}

int OnData(nghttp2_session*, uint8_t, int32_t, const uint8_t* data, size_t size, void* user) {
  static_cast<Exchange*>(user)->body.append(reinterpret_cast<const char*>(data), size);
  return 0;
}

int OnClose(nghttp2_session*, int32_t, uint32_t, void* user) {
  static_cast<Exchange*>(user)->closed = true;
  return 0;
}

using Session = std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)>;

Session OpenSession(Exchange& exchange) {
  nghttp2_session_callbacks* callbacks = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0) throw std::bad_alloc();
  nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
  nghttp2_session* session = nullptr;
  const int result = nghttp2_session_client_new(&session, callbacks, &exchange);
  nghttp2_session_callbacks_del(callbacks);
  if (result != 0) throw std::bad_alloc();

  const nghttp2_settings_entry window{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowBytes};
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, &window, 1);
  nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, kWindowBytes);
  return {session, nghttp2_session_del};
}

void AwaitSocket(int socket, short events, Clock::time_point deadline) {
  for (pollfd watched{.fd = socket, .events = events};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) throw DaemonUnreachable("the agentjail daemon did not answer in time");
    if (poll(&watched, 1, static_cast<int>(std::min<int64_t>(left, INT32_MAX))) > 0) return;
  }
}

// One write for all that is pending: each would wake the daemon.
void Flush(nghttp2_session* session, int socket, Clock::time_point deadline) {
  std::string pending;
  const uint8_t* data = nullptr;
  for (ssize_t size = 0; (size = nghttp2_session_mem_send(session, &data)) > 0;) {
    pending.append(reinterpret_cast<const char*>(data), size);
  }
  for (std::string_view left = pending; !left.empty();) {
    const ssize_t sent = send(socket, left.data(), left.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      left.remove_prefix(sent);
    } else if (errno == EAGAIN) {
      AwaitSocket(socket, POLLOUT, deadline);
    } else if (errno != EINTR) {
      throw HungUp();
    }
  }
}

void Receive(nghttp2_session* session, int socket, Clock::time_point deadline) {
  AwaitSocket(socket, POLLIN, deadline);
  uint8_t buffer[16384];
  const ssize_t size = recv(socket, buffer, sizeof buffer, 0);
  if (size == -1 && errno == EINTR) return;
  if (size <= 0 || nghttp2_session_mem_recv(session, buffer, size) < 0) throw HungUp();
}

void CallOnce(int socket, const std::string& token, std::string_view method,
              std::string_view framed, google::protobuf::MessageLite& reply,
              Clock::time_point deadline, std::function<void()>& meanwhile) {
  Exchange exchange{.unsent = framed};
  const Session session = OpenSession(exchange);

  std::vector headers = {Header(":method", "POST"),
                         Header(":scheme", "http"),
                         Header(":path", method),
                         Header(":authority", "agentjail"),
                         Header("content-type", "application/grpc"),
                         Header("te", "trailers"),
                         Header(kVersionHeader, Version())};
  if (!token.empty()) headers.push_back(Header(kTokenHeader, token));
  const nghttp2_data_provider body{.read_callback = ProvideBody};
  nghttp2_submit_request(session.get(), nullptr, headers.data(), headers.size(), &body, nullptr);

  Flush(session.get(), socket, deadline);
  if (meanwhile) std::exchange(meanwhile, nullptr)();
  while (!exchange.closed && exchange.status.empty()) {
    Receive(session.get(), socket, deadline);
    if (!exchange.unsent.empty() && exchange.status.empty()) Flush(session.get(), socket, deadline);
  }

  if (exchange.status.empty() || exchange.status == kUnavailable || exchange.status == kCancelled) {
    throw HungUp();
  }
  if (exchange.status == kUnimplemented) {
    throw UserError(
        "the running daemon is older than this program; run `agentjailctl daemon restart`");
  }
  if (exchange.status != "0") throw UserError(exchange.message);
  if (exchange.body.size() < kPrefixBytes ||
      !reply.ParseFromArray(exchange.body.data() + kPrefixBytes,
                            static_cast<int>(exchange.body.size() - kPrefixBytes))) {
    throw DaemonUnreachable("the agentjail daemon's answer cannot be read");
  }
}

}  // namespace

void CallDaemon(const DaemonConnection& connection, std::string_view method,
                const google::protobuf::MessageLite& request, google::protobuf::MessageLite& reply,
                std::chrono::milliseconds timeout, const std::function<void()>& meanwhile) {
  const auto deadline = Clock::now() + timeout;
  const std::string framed = FrameMessage(request);
  const bool repeatable =
      connection.reconnect &&
      std::ranges::any_of(kRepeatable, [&](const char* name) { return method.ends_with(name); });
  std::function<void()> pending = meanwhile;
  UniqueFd again;
  for (int attempt = 1;; ++attempt) {
    try {
      const int socket = again ? again.get() : connection.socket.get();
      return CallOnce(socket, connection.token, method, framed, reply, deadline, pending);
    } catch (const HungUp&) {
      if (!repeatable || attempt == kMaxAttempts) throw;
      again = connection.reconnect();  // The keeper's queue holds it for the next process.
      if (!again) throw;
    }
  }
}

}  // namespace agentjail
