#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct nghttp2_session;

namespace agentjail {

inline constexpr size_t kMaxRequestBytes = 16 << 20;

// Of the requests that one sandbox's connections hold at once.
inline constexpr size_t kMaxHeldBytes = 2 * kMaxRequestBytes;

struct GrpcCall {
  std::string method;  // Such as "/agentjail.v1.Agent/Evaluate".
  std::string message;
};

struct GrpcAnswer {
  // gRPC's own numbers.
  enum Status {
    kOk = 0,
    kInvalidArgument = 3,
    kPermissionDenied = 7,
    kResourceExhausted = 8,
    kFailedPrecondition = 9,
    kUnimplemented = 12,
    kInternal = 13,
  };
  Status status = kOk;
  std::string content;  // The reply, or what went wrong.
};

// The server's side of one gRPC connection, for unary calls from a caller that is not trusted. It
// does no I/O, and refuses a request from its declared length, before holding any of it.
class GrpcSession {
 public:
  // `held_bytes` is shared by the sessions of one sandbox.
  explicit GrpcSession(std::atomic<size_t>& held_bytes);
  GrpcSession(const GrpcSession&) = delete;
  ~GrpcSession();

  void Receive(std::string_view bytes);

  // The oldest whole request, or null. It stays valid until Answer.
  const GrpcCall* NextCall() const;
  void Answer(const GrpcAnswer& answer);

  std::string TakeOutput();

  // False once the caller has left or broken the protocol.
  bool IsOpen() const;

 private:
  struct Callbacks;
  struct Stream {
    GrpcCall call;
    std::string prefix;
    size_t length = 0;  // As declared, and counted in `held_bytes_`.
    bool answered = false;
    std::string reply;
    size_t sent = 0;
  };

  Stream* Unanswered(int32_t id);
  void AddData(int32_t id, std::string_view data);
  void EndRequest(int32_t id);
  void Respond(int32_t id, const GrpcAnswer& answer);
  void Release(Stream& stream);

  std::atomic<size_t>& held_bytes_;
  std::map<int32_t, Stream> streams_;
  std::deque<int32_t> whole_;
  bool broken_ = false;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
};

}  // namespace agentjail
