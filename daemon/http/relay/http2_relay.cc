#include <nghttp2/nghttp2.h>

#include <array>
#include <deque>
#include <map>

#include "daemon/http/relay/connection.h"
#include "daemon/http/relay/http1_parser.h"
#include "policy/network/judge_host.h"

namespace agentjail {

using boost::asio::awaitable;

namespace {

constexpr uint32_t kMostStreams = 256;
constexpr int32_t kStreamWindow = 2 << 20;
constexpr int32_t kConnectionWindow = 16 << 20;
constexpr size_t kWriteBatch = size_t{128} << 10;
constexpr size_t kMostQueuedFrames = 4096;
constexpr size_t kFrameHeaderSize = 9;

enum Side { kClient, kServer };
Side Other(Side side) { return side == kClient ? kServer : kClient; }

// What one side of a stream has sent, and the other is still to get.
struct Flow {
  Headers fields;  // The block that is arriving.
  size_t field_bytes = 0;
  std::deque<std::string> data;
  size_t taken = 0;  // Of the first piece.
  size_t size = 0;
  Headers trailers;
  bool begun = false;
  bool ended = false;
  bool delivered = false;
};

// A stream on the client's connection and its twin on the server's.
struct Call {
  Call(Traffic& traffic, const Route& route) : exchange(traffic, route), buffers(traffic.buffers) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { buffers.Return(from[kClient].size + from[kServer].size); }

  Exchange exchange;
  Budget& buffers;
  std::array<int32_t, 2> id{};
  std::array<bool, 2> open{};
  std::array<Flow, 2> from;
};

std::vector<nghttp2_nv> ToPairs(Headers& headers) {
  std::vector<nghttp2_nv> pairs;
  for (Header& header : headers) {
    pairs.push_back({reinterpret_cast<uint8_t*>(header.name.data()),
                     reinterpret_cast<uint8_t*>(header.value.data()), header.name.size(),
                     header.value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  return pairs;
}

// Two nghttp2 sessions, back to back. A side's window opens only as the other side takes the
// data, so a slow reader slows the writer.
class Http2Relay {
 public:
  Http2Relay(Connection& connection, Traffic& traffic)
      : connection_(connection), traffic_(traffic) {
    Open(kClient, connection.client);
    if (connection.server) Open(kServer, *connection.server);
  }

  awaitable<void> Run() {
    Tasks tasks;
    for (const Side side : {kClient, kServer}) {
      if (!legs_[side].stream) continue;
      tasks.push_back(Read(side));
      tasks.push_back(Write(side));
    }
    co_await connection_.RunAll(std::move(tasks));
  }

 private:
  struct Leg {
    Http2Relay* relay = nullptr;
    Side side = kClient;
    Stream* stream = nullptr;
    std::map<int32_t, std::shared_ptr<Call>> calls;
    std::string batch;
    std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session{nullptr,
                                                                         nghttp2_session_del};
  };

  nghttp2_session* Session(Side side) { return legs_[side].session.get(); }

  // Runs `step` on the stream's call, if it has one. No exception may cross nghttp2.
  template <typename Step>
  static int WithCall(void* user, int32_t id, const Step& step) noexcept {
    Leg& leg = *static_cast<Leg*>(user);
    try {
      const auto found = leg.calls.find(id);
      if (found == leg.calls.end()) return 0;
      const std::shared_ptr<Call> call = found->second;
      return step(*leg.relay, leg.side, *call);
    } catch (const std::exception&) {
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static int OnBeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* user) noexcept try {
    Leg& leg = *static_cast<Leg*>(user);
    if (leg.side != kClient || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    auto call = std::make_shared<Call>(leg.relay->traffic_, leg.relay->connection_.route);
    call->id[kClient] = frame->hd.stream_id;
    call->open[kClient] = true;
    leg.calls[frame->hd.stream_id] = std::move(call);
    return 0;
  } catch (const std::exception&) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int OnHeader(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t,
                      void* user) {
    return WithCall(user, frame->hd.stream_id, [&](Http2Relay&, Side side, Call& call) -> int {
      Flow& flow = call.from[side];
      flow.field_bytes += name_size + value_size + 32;
      if (flow.field_bytes > kLargestHead) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
      flow.fields.push_back({{name, name + name_size}, {value, value + value_size}});
      return 0;
    });
  }

  static int OnData(nghttp2_session* session, uint8_t, int32_t id, const uint8_t* bytes,
                    size_t size, void* user) {
    if (!static_cast<Leg*>(user)->calls.contains(id)) {
      return nghttp2_session_consume_connection(session, size);
    }
    return WithCall(user, id, [&](Http2Relay& relay, Side side, Call& call) {
      relay.TakeData(side, call, {reinterpret_cast<const char*>(bytes), size});
      return 0;
    });
  }

  static int OnFrame(nghttp2_session*, const nghttp2_frame* frame, void* user) {
    Leg& leg = *static_cast<Leg*>(user);
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_GOAWAY && leg.side == kServer) leg.relay->WindDown();
    if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
    return WithCall(user, frame->hd.stream_id, [&](Http2Relay& relay, Side side, Call& call) {
      const bool ends = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
      if (type == NGHTTP2_HEADERS) relay.TakeHeaders(side, call, ends);
      if (ends) relay.TakeEnd(side, call);
      return 0;
    });
  }

  static int OnFrameSent(nghttp2_session*, const nghttp2_frame* frame, void* user) {
    Leg& leg = *static_cast<Leg*>(user);
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
      leg.relay->violation_ = nghttp2_http2_strerror(frame->goaway.error_code);
    }
    if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) == 0) return 0;
    return WithCall(user, frame->hd.stream_id, [&](Http2Relay& relay, Side side, Call& call) {
      call.from[Other(side)].delivered = true;
      relay.StopUnwantedUpload(call);
      return 0;
    });
  }

  static int OnStreamClose(nghttp2_session*, int32_t id, uint32_t code, void* user) {
    return WithCall(user, id, [&](Http2Relay& relay, Side side, Call& call) {
      relay.TakeClose(side, call, code);
      return 0;
    });
  }

  static ssize_t OnDataWanted(nghttp2_session* session, int32_t id, uint8_t*, size_t room,
                              uint32_t* flags, nghttp2_data_source*, void* user) {
    return WithCall(user, id, [&](Http2Relay&, Side side, Call& call) -> int {
      Flow& flow = call.from[Other(side)];
      const size_t size = std::min(room, flow.size);
      if (size == 0 && !flow.ended) return NGHTTP2_ERR_DEFERRED;
      if (size > 0) *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
      if (size == flow.size && flow.ended) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (!flow.trailers.empty()) {
          *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
          const auto pairs = ToPairs(flow.trailers);
          nghttp2_submit_trailer(session, id, pairs.data(), pairs.size());
        }
      }
      return static_cast<int>(size);
    });
  }

  static int OnSendData(nghttp2_session*, nghttp2_frame* frame, const uint8_t* header, size_t size,
                        nghttp2_data_source*, void* user) {
    return WithCall(user, frame->hd.stream_id, [&](Http2Relay& relay, Side side, Call& call) {
      std::string& batch = relay.legs_[side].batch;
      batch.append(reinterpret_cast<const char*>(header), kFrameHeaderSize);
      relay.MoveData(Other(side), call, size, &batch);
      return batch.size() >= kWriteBatch ? NGHTTP2_ERR_PAUSE : 0;
    });
  }

  void Open(Side side, Stream& stream) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* session = nullptr;
    Leg& leg = legs_[side];
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, OnBeginHeaders);
      nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
      nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
      nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, OnFrameSent);
      nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnStreamClose);
      nghttp2_session_callbacks_set_send_data_callback(callbacks, OnSendData);
      nghttp2_option_set_no_auto_window_update(options, 1);
      nghttp2_option_set_no_closed_streams(options, 1);
      nghttp2_option_set_max_send_header_block_length(options, 2 * kLargestHead);
      const auto make = side == kClient ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
      if (make(&session, callbacks, &leg, options) == 0) leg.session.reset(session);
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    if (!leg.session) throw std::bad_alloc();
    leg.relay = this;
    leg.side = side;
    leg.stream = &stream;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, side == kServer ? 3 : 2);
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, kConnectionWindow);
  }

  void ResetStream(Side side, const Call& call, uint32_t code) {
    if (call.open[side]) nghttp2_submit_rst_stream(Session(side), 0, call.id[side], code);
  }

  void OpenWindow(Side side, const Call& call, size_t size) {
    if (call.id[side] != 0) nghttp2_session_consume(Session(side), call.id[side], size);
  }

  void Store(Side side, Call& call, std::string_view data) {
    if (data.empty()) return;
    if (!call.open[Other(side)]) return OpenWindow(side, call, data.size());
    if (!call.buffers.Take(data.size())) {
      call.exchange.Finish("the sandbox has too much HTTP/2 data waiting for slow peers");
      call.from[side].trailers.clear();
      ResetStream(kClient, call, NGHTTP2_ENHANCE_YOUR_CALM);
      ResetStream(kServer, call, NGHTTP2_CANCEL);
      return OpenWindow(side, call, data.size());
    }
    Flow& flow = call.from[side];
    if (!flow.data.empty() && flow.data.back().size() < 1024) {
      flow.data.back() += data;
    } else {
      flow.data.emplace_back(data);
    }
    flow.size += data.size();
    nghttp2_session_resume_data(Session(Other(side)), call.id[Other(side)]);
  }

  // Takes `size` bytes of what `side` sent, into `batch` or to nowhere.
  void MoveData(Side side, Call& call, size_t size, std::string* batch) {
    Flow& flow = call.from[side];
    flow.size -= size;
    call.buffers.Return(size);
    OpenWindow(side, call, size);
    while (size > 0) {
      const auto piece = std::string_view(flow.data.front()).substr(flow.taken, size);
      if (batch) *batch += piece;
      size -= piece.size();
      flow.taken += piece.size();
      if (flow.taken < flow.data.front().size()) break;
      flow.data.pop_front();
      flow.taken = 0;
    }
  }

  void TakeData(Side side, Call& call, std::string_view data) {
    if (side == kClient) call.exchange.OnRequestBody(data);
    Store(side, call, side == kClient ? data : call.exchange.OnResponseBody(data));
  }

  void SendResponse(Call& call, Headers& headers, bool ends) {
    const auto pairs = ToPairs(headers);
    const nghttp2_data_provider body{.read_callback = OnDataWanted};
    call.from[kServer].begun = true;
    nghttp2_submit_response(Session(kClient), call.id[kClient], pairs.data(), pairs.size(),
                            ends ? nullptr : &body);
  }

  void Refuse(Call& call, const Refusal& refusal) {
    Answer answer = call.exchange.Refuse(refusal);
    Headers& headers = answer.head.headers;
    headers.insert(headers.begin(), {":status", std::to_string(answer.head.status)});
    SendResponse(call, headers, answer.body.empty());
    Store(kServer, call, answer.body);
    call.from[kServer].ended = true;
  }

  void TakeRequest(Call& call, Headers headers, bool ends) {
    call.from[kClient].begun = true;
    Head request{.method = std::string(FindHeader(headers, ":method")),
                 .target = std::string(FindHeader(headers, ":path")),
                 .version = "HTTP/2"};
    request.headers = std::move(headers);
    if (const auto refusal = call.exchange.Admit(request)) return Refuse(call, *refusal);
    const auto pairs = ToPairs(request.headers);
    const nghttp2_data_provider body{.read_callback = OnDataWanted};
    const int32_t id = server_gone_
                           ? -1
                           : nghttp2_submit_request(Session(kServer), nullptr, pairs.data(),
                                                    pairs.size(), ends ? nullptr : &body, nullptr);
    if (id < 0) return ResetStream(kClient, call, NGHTTP2_REFUSED_STREAM);
    call.id[kServer] = id;
    call.open[kServer] = true;
    legs_[kServer].calls[id] = legs_[kClient].calls.at(call.id[kClient]);
  }

  void TakeResponse(Call& call, Headers headers, bool ends) {
    Head response{.status = std::stoi(std::string(FindHeader(headers, ":status")))};
    response.headers = std::move(headers);
    call.exchange.OnResponse(response);
    if (!call.open[kClient]) return;
    if (response.status >= 200) return SendResponse(call, response.headers, ends);
    const auto pairs = ToPairs(response.headers);
    nghttp2_submit_headers(Session(kClient), NGHTTP2_FLAG_NONE, call.id[kClient], nullptr,
                           pairs.data(), pairs.size(), nullptr);
  }

  void TakeHeaders(Side side, Call& call, bool ends) {
    Flow& flow = call.from[side];
    Headers headers = std::exchange(flow.fields, {});
    flow.field_bytes = 0;
    if (flow.begun) {
      if (side == kServer) call.exchange.OnResponseTrailers(headers);
      flow.trailers = std::move(headers);
    } else if (side == kClient) {
      TakeRequest(call, std::move(headers), ends);
    } else {
      TakeResponse(call, std::move(headers), ends);
    }
  }

  void TakeEnd(Side side, Call& call) {
    if (side == kServer) {
      Store(side, call, call.exchange.OnResponseBodyEnd());
      call.exchange.Finish();
    }
    call.from[side].ended = true;
    const Side other = Other(side);
    if (call.open[other]) nghttp2_session_resume_data(Session(other), call.id[other]);
  }

  // The client has its whole response, and the server wants no more of the request.
  void StopUnwantedUpload(const Call& call) {
    const bool answered_by_server = call.id[kServer] != 0;
    if (answered_by_server && !call.open[kServer] && call.from[kServer].delivered &&
        !call.from[kClient].ended) {
      ResetStream(kClient, call, NGHTTP2_NO_ERROR);
    }
  }

  void TakeClose(Side side, Call& call, uint32_t code) {
    const Side other = Other(side);
    call.open[side] = false;
    legs_[side].calls.erase(call.id[side]);
    MoveData(other, call, call.from[other].size, nullptr);
    if (side == kClient && !call.from[kClient].begun) {
      Head unread{.method = std::string(FindHeader(call.from[kClient].fields, ":method")),
                  .target = "/",
                  .version = "HTTP/2"};
      call.exchange.Admit(unread);
      call.exchange.Refuse({400, kMalformedRule, "malformed HTTP/2 request"});
    } else if (side == kServer && call.from[kServer].ended) {
      StopUnwantedUpload(call);
    } else if (!call.from[kClient].ended || !call.from[kServer].ended) {
      call.exchange.Finish(std::string(side == kClient ? "the client" : "the server") +
                           " ended the stream: " + nghttp2_http2_strerror(code));
      ResetStream(other, call, code == NGHTTP2_NO_ERROR ? uint32_t{NGHTTP2_CANCEL} : code);
    }
  }

  // Lets the client finish its streams, and makes it start new ones on a new connection.
  void WindDown() {
    if (std::exchange(server_gone_, true)) return;
    nghttp2_submit_goaway(Session(kClient), NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(Session(kClient)),
                          NGHTTP2_NO_ERROR, nullptr, 0);
  }

  void LoseServer() {
    server_lost_ = true;
    WindDown();
    const auto calls = legs_[kServer].calls;
    for (const auto& [id, call] : calls) TakeClose(kServer, *call, NGHTTP2_INTERNAL_ERROR);
    connection_.Notify();
  }

  [[noreturn]] void Fail(Side side, const std::string& what) {
    const std::string reason = std::string("malformed HTTP/2 from the ") +
                               (side == kClient ? "client: " : "server: ") + what;
    RecordConnection(traffic_, connection_.route.peer, "deny", kMalformedRule, reason);
    throw MalformedHttp(reason);
  }

  awaitable<void> ReadFrames(Side side) {
    Stream& stream = *legs_[side].stream;
    for (;;) {
      const bool more = co_await stream.AwaitInput();
      if (!more) co_return;
      const std::string_view input = stream.received();
      const ssize_t used = nghttp2_session_mem_recv(
          Session(side), reinterpret_cast<const uint8_t*>(input.data()), input.size());
      if (used < 0) Fail(side, nghttp2_strerror(static_cast<int>(used)));
      stream.Consume(input.size());
      for (const Leg& leg : legs_) {
        if (leg.session &&
            nghttp2_session_get_outbound_queue_size(leg.session.get()) > kMostQueuedFrames) {
          Fail(side, "too many frames wait for a peer that does not read");
        }
      }
      connection_.Notify();
    }
  }

  awaitable<void> Read(Side side) {
    try {
      co_await ReadFrames(side);
    } catch (const std::system_error&) {
      if (side == kClient) throw;  // What the server sent before it failed is still passed on.
    }
    if (side == kServer) {
      LoseServer();
    } else {
      connection_.Close();
    }
  }

  // Returns whether there was anything to send.
  bool QueueFrames(Side side) {
    Leg& leg = legs_[side];
    while (leg.batch.size() < kWriteBatch) {
      const uint8_t* frame = nullptr;
      const ssize_t size = nghttp2_session_mem_send(Session(side), &frame);
      if (size < 0) Fail(side, nghttp2_strerror(static_cast<int>(size)));
      if (size == 0) break;
      leg.batch.append(reinterpret_cast<const char*>(frame), size);
    }
    if (!violation_.empty()) Fail(side, violation_);
    if (leg.batch.empty()) return false;
    leg.stream->Queue(leg.batch);
    leg.batch.clear();
    connection_.Notify();  // The other side's window may have opened.
    return true;
  }

  awaitable<void> WriteFrames(Side side) {
    while (side == kClient || !server_lost_) {
      if (QueueFrames(side)) {
        co_await legs_[side].stream->Flush();
      } else if (nghttp2_session_want_read(Session(side))) {
        co_await connection_.Changed();
      } else {
        co_await legs_[side].stream->EndOutput();
        co_return;
      }
    }
  }

  awaitable<void> Write(Side side) {
    try {
      co_await WriteFrames(side);
    } catch (const std::system_error&) {
      if (side == kClient) throw;  // The server's reader meets the same failure.
    }
  }

  Connection& connection_;
  Traffic& traffic_;
  std::array<Leg, 2> legs_;
  bool server_gone_ = false;  // It takes no new streams.
  bool server_lost_ = false;
  std::string violation_;
};

}  // namespace

awaitable<void> RelayHttp2(Connection& connection, Traffic& traffic) {
  Http2Relay relay(connection, traffic);
  co_await relay.Run();
}

}  // namespace agentjail
