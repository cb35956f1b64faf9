#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "daemon/http/budget.h"
#include "daemon/http/message.h"

struct nghttp2_session;

namespace agentjail {

// One end of an HTTP/2 connection, on nghttp2. It turns bytes into events and calls into bytes, and
// touches no socket. The peer's window opens only through OpenWindow.
class Http2Session {
 public:
  // Who is at the other end.
  enum Side { kClient, kServer };

  // The protocol's error codes that we choose ourselves.
  static constexpr uint32_t kNoError = 0x0;
  static constexpr uint32_t kRefusedStream = 0x7;
  static constexpr uint32_t kCancel = 0x8;
  static constexpr uint32_t kEnhanceYourCalm = 0xb;
  static std::string ErrorName(uint32_t code);

  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnHeaders(Side side, int32_t stream, Headers headers, bool ends) = 0;
    virtual void OnData(Side side, int32_t stream, std::string_view data) = 0;
    virtual void OnEnd(Side side, int32_t stream) = 0;

    // That much of what SendData got is sent, or will never be.
    virtual void OnDataGone(Side side, int32_t stream, size_t size) = 0;
    virtual void OnEndSent(Side side, int32_t stream) = 0;
    virtual void OnClose(Side side, int32_t stream, uint32_t code) = 0;
    virtual void OnGoAway(Side side) = 0;
  };

  Http2Session(Side side, Listener& listener, Budget& buffers);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Both throw MalformedHttp. What Produce returns lasts until its next call.
  void Receive(std::string_view bytes);
  std::string_view Produce();

  // Returns the new stream, or 0 if the connection takes no more.
  int32_t SendRequest(Headers& headers, bool ends);

  // These do nothing on a stream that is closed. SendData fails if the budget is spent.
  void SendInterimResponse(int32_t stream, Headers& headers);
  void SendResponse(int32_t stream, Headers& headers, bool ends);
  bool SendData(int32_t stream, std::string_view data);
  void SendEnd(int32_t stream, Headers trailers);
  void Reset(int32_t stream, uint32_t code);

  void OpenWindow(int32_t stream, size_t size);
  void GoAway();

  // For when the connection is lost.
  void CloseStreams();

  bool IsOpen(int32_t stream) const { return streams_.contains(stream); }
  bool IsFinished() const;

 private:
  struct Callbacks;

  struct StreamState {
    Headers arriving;
    size_t arriving_bytes = 0;
    std::deque<std::string> unsent;
    size_t sent_of_first = 0;
    size_t unsent_bytes = 0;
    bool ends = false;
    Headers trailers;
  };

  void MoveToBatch(StreamState& stream, size_t size);
  void CloseStream(int32_t stream, uint32_t code);
  void ThrowIfFailed(long result);

  const Side side_;
  Listener& listener_;
  Budget& buffers_;
  std::map<int32_t, StreamState> streams_;
  std::string batch_;
  std::exception_ptr failure_;
  nghttp2_session* session_ = nullptr;
};

}  // namespace agentjail
