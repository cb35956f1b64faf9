#include <array>
#include <map>

#include "daemon/http/relay/connection.h"
#include "daemon/http/relay/http1_parser.h"
#include "daemon/http/relay/http2_session.h"
#include "policy/network/judge_host.h"

namespace agentjail {

using boost::asio::awaitable;

namespace {

// Two sessions, back to back. A side's window opens only as the other side takes the data, so a
// slow reader slows the writer.
class Http2Relay : Http2Session::Listener {
 public:
  static awaitable<void> Run(Connection& connection, Traffic& traffic) {
    Http2Relay relay(connection, traffic);
    Tasks tasks;
    tasks.push_back(relay.Read(kClient, connection.client));
    tasks.push_back(relay.Write(kClient, connection.client));
    if (connection.server) {
      tasks.push_back(relay.Read(kServer, *connection.server));
      tasks.push_back(relay.Write(kServer, *connection.server));
    }
    co_await connection.RunAll(std::move(tasks));
  }

 private:
  using Side = Http2Session::Side;
  using enum Http2Session::Side;

  // A stream on the client's connection and its twin on the server's. Arrays are by side.
  struct Call {
    Call(Traffic& traffic, const Route& route) : exchange(traffic, route) {}
    Exchange exchange;
    std::array<int32_t, 2> stream{};  // 0 for the server's, if we answer ourselves.
    std::array<bool, 2> ended{};
    std::array<Headers, 2> trailers;
    bool answered = false;   // The server has sent the head of its final response.
    bool delivered = false;  // The client has been sent all of it.
  };

  Http2Relay(Connection& connection, Traffic& traffic)
      : connection_(connection),
        traffic_(traffic),
        client_(kClient, *this, traffic.buffers),
        server_(kServer, *this, traffic.buffers) {}

  static Side Other(Side side) { return side == kClient ? kServer : kClient; }
  static std::string Name(Side side) { return side == kClient ? "the client" : "the server"; }
  Http2Session& Session(Side side) { return side == kClient ? client_ : server_; }

  std::shared_ptr<Call> Find(Side side, int32_t stream) const {
    const auto found = calls_[side].find(stream);
    return found == calls_[side].end() ? nullptr : found->second;
  }

  void RecordMalformed(Side side, const std::string& what) {
    RecordConnection(traffic_, connection_.route.peer, "deny", kMalformedRule,
                     "malformed HTTP/2 from " + Name(side) + ": " + what);
  }

  void Refuse(Call& call, const Refusal& refusal) {
    Answer answer = call.exchange.Refuse(refusal);
    Headers& headers = answer.head.headers;
    headers.insert(headers.begin(), {":status", std::to_string(answer.head.status)});
    client_.SendResponse(call.stream[kClient], headers, answer.body.empty());
    Forward(kServer, call, answer.body);
    client_.SendEnd(call.stream[kClient], {});
  }

  void StartCall(int32_t stream, Headers headers, bool ends) {
    const auto call = std::make_shared<Call>(traffic_, connection_.route);
    call->stream[kClient] = stream;
    calls_[kClient][stream] = call;
    Head request{.method = std::string(FindHeader(headers, ":method")),
                 .target = std::string(FindHeader(headers, ":path")),
                 .version = "HTTP/2"};
    request.headers = std::move(headers);
    if (const auto refusal = call->exchange.Admit(request)) return Refuse(*call, *refusal);
    const int32_t twin = server_leaving_ ? 0 : server_.SendRequest(request.headers, ends);
    if (twin == 0) return client_.Reset(stream, Http2Session::kRefusedStream);
    call->stream[kServer] = twin;
    calls_[kServer][twin] = call;
  }

  void PassResponse(Call& call, Headers headers, bool ends) {
    Head response{.status = std::stoi(std::string(FindHeader(headers, ":status")))};
    response.headers = std::move(headers);
    call.exchange.OnResponse(response);
    call.answered = response.status >= 200;
    if (call.answered) return client_.SendResponse(call.stream[kClient], response.headers, ends);
    client_.SendInterimResponse(call.stream[kClient], response.headers);
  }

  void Forward(Side from, Call& call, std::string_view data) {
    const Side to = Other(from);
    if (Session(to).SendData(call.stream[to], data)) return;
    call.exchange.Finish("the sandbox has too much HTTP/2 data waiting for slow peers");
    client_.Reset(call.stream[kClient], Http2Session::kEnhanceYourCalm);
    server_.Reset(call.stream[kServer], Http2Session::kCancel);
  }

  // The client has its whole response, and the server wants no more of the request.
  void StopUnwantedUpload(const Call& call) {
    const int32_t twin = call.stream[kServer];
    if (twin != 0 && !server_.IsOpen(twin) && call.delivered && !call.ended[kClient]) {
      client_.Reset(call.stream[kClient], Http2Session::kNoError);
    }
  }

  void OnHeaders(Side side, int32_t stream, Headers headers, bool ends) override {
    const auto call = Find(side, stream);
    if (!call) {
      if (side == kClient) StartCall(stream, std::move(headers), ends);
    } else if (side == kServer && !call->answered) {
      PassResponse(*call, std::move(headers), ends);
    } else {
      if (side == kServer) call->exchange.OnResponseTrailers(headers);
      call->trailers[side] = std::move(headers);
    }
  }

  void OnData(Side side, int32_t stream, std::string_view data) override {
    const auto call = Find(side, stream);
    if (call && side == kClient) call->exchange.OnRequestBody(data);
    if (call && Session(Other(side)).IsOpen(call->stream[Other(side)])) {
      Forward(side, *call, side == kClient ? data : call->exchange.OnResponseBody(data));
    } else {
      Session(side).OpenWindow(stream, data.size());
    }
  }

  void OnEnd(Side side, int32_t stream) override {
    const auto call = Find(side, stream);
    if (!call) return;
    if (side == kServer) {
      Forward(side, *call, call->exchange.OnResponseBodyEnd());
      call->exchange.Finish();
    }
    call->ended[side] = true;
    Session(Other(side)).SendEnd(call->stream[Other(side)], std::move(call->trailers[side]));
  }

  void OnDataGone(Side side, int32_t stream, size_t size) override {
    const auto call = Find(side, stream);
    const Side source = Other(side);
    if (call && call->stream[source] != 0) Session(source).OpenWindow(call->stream[source], size);
  }

  void OnEndSent(Side side, int32_t stream) override {
    const auto call = Find(side, stream);
    if (!call || side != kClient) return;
    call->delivered = true;
    StopUnwantedUpload(*call);
  }

  void OnClose(Side side, int32_t stream, uint32_t code) override {
    const auto call = Find(side, stream);
    if (!call) return RecordMalformed(side, "a request that is invalid or too large");
    calls_[side].erase(stream);
    if (side == kServer && call->ended[kServer]) return StopUnwantedUpload(*call);
    if (call->ended[kClient] && call->ended[kServer]) return;
    call->exchange.Finish(Name(side) + " ended the stream: " + Http2Session::ErrorName(code));
    Session(Other(side))
        .Reset(call->stream[Other(side)],
               code == Http2Session::kNoError ? Http2Session::kCancel : code);
  }

  // Lets the client finish its streams, and makes it start new ones on a new connection.
  void OnGoAway(Side side) override {
    if (side == kServer && !std::exchange(server_leaving_, true)) client_.GoAway();
  }

  // The server's connection may break: what it sent before is still passed on.
  awaitable<void> Tolerate(Side side, awaitable<void> work) {
    try {
      co_await std::move(work);
    } catch (const MalformedHttp& error) {
      RecordMalformed(side, error.what());
      throw;
    } catch (const std::system_error&) {
      if (side == kClient) throw;
    }
  }

  awaitable<void> ReadFrames(Side side, Stream& stream) {
    for (;;) {
      const bool more = co_await stream.AwaitInput();
      if (!more) co_return;
      Session(side).Receive(stream.received());
      stream.Consume(stream.received().size());
      connection_.Notify();
    }
  }

  awaitable<void> WriteFrames(Side side, Stream& stream) {
    while (side == kClient || !server_lost_) {
      const std::string_view frames = Session(side).Produce();
      if (!frames.empty()) {
        stream.Queue(frames);
        connection_.Notify();  // The other side's window may have opened.
        co_await stream.Flush();
      } else if (Session(side).IsFinished()) {
        co_return co_await stream.EndOutput();
      } else {
        co_await connection_.Changed();
      }
    }
  }

  awaitable<void> Read(Side side, Stream& stream) {
    co_await Tolerate(side, ReadFrames(side, stream));
    if (side == kClient) co_return connection_.Close();
    server_lost_ = true;
    OnGoAway(kServer);
    server_.CloseStreams();
    connection_.Notify();
  }

  awaitable<void> Write(Side side, Stream& stream) {
    return Tolerate(side, WriteFrames(side, stream));
  }

  Connection& connection_;
  Traffic& traffic_;
  std::array<std::map<int32_t, std::shared_ptr<Call>>, 2> calls_;
  Http2Session client_;
  Http2Session server_;
  bool server_leaving_ = false;
  bool server_lost_ = false;
};

}  // namespace

awaitable<void> RelayHttp2(Connection& connection, Traffic& traffic) {
  return Http2Relay::Run(connection, traffic);
}

}  // namespace agentjail
