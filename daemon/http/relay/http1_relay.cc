#include <deque>

#include "base/text.h"
#include "daemon/http/relay/connection.h"
#include "daemon/http/relay/http1_parser.h"
#include "policy/network/judge_host.h"

namespace agentjail {

using boost::asio::awaitable;

namespace {

constexpr size_t kDeepestPipeline = 32;

// One client connection has one server connection, and each direction its own coroutine. So
// pipelining, "100 Continue", early answers and half-closes work as they do without us.
class Http1Relay {
 public:
  Http1Relay(Connection& connection, Traffic& traffic, Connect connect)
      : connection_(connection),
        client_(connection.client),
        traffic_(traffic),
        connect_(std::move(connect)) {}

  static awaitable<void> Run(Connection& connection, Traffic& traffic, Connect connect) {
    Http1Relay relay(connection, traffic, std::move(connect));
    Tasks tasks;
    tasks.push_back(relay.PassRequests());
    tasks.push_back(relay.PassResponses());
    co_await connection.RunAll(std::move(tasks));
  }

 private:
  struct Pending {
    Pending(Traffic& traffic, const Route& route) : exchange(traffic, route) {}
    Exchange exchange;
    bool bodiless = false;  // A HEAD request.
    bool upgrade = false;
    bool answered = false;  // The client has the head of a final response.
  };

  Stream& Server() { return connection_.server.value(); }  // NOLINT: set before any use.

  static awaitable<void> ReadHead(Stream& stream, Http1Parser& parser) {
    for (;;) {
      stream.Consume(parser.ParseHead(stream.received()));
      if (parser.HasHead()) co_return;
      const bool more = co_await stream.Receive();
      if (!more) parser.EndOfInput();
    }
  }

  static awaitable<void> ReadMore(Stream& stream, Http1Parser& parser) {
    const bool more = co_await stream.Receive();
    if (!more) parser.EndOfInput();
  }

  static void QueueBody(Stream& stream, const Http1Parser& parser, std::string_view data) {
    if (parser.IsChunked()) {
      stream.Queue(FormatChunk(data));
    } else {
      stream.Queue(data);
    }
  }

  // The server may have answered early and closed. Its answer must still reach the client.
  awaitable<void> FlushToServer() {
    try {
      co_await Server().Flush();
    } catch (const std::system_error&) {
      if (connection_.closed()) throw;
    }
  }

  awaitable<void> SendAnswer(Answer answer) {
    answer.head.headers.push_back({"connection", "close"});
    client_.Queue(FormatHead(answer.head) + answer.body);
    ended_ = true;
    co_await client_.Flush();
  }

  awaitable<void> AwaitEarlierResponses() {
    while (!pending_.empty() && !ended_) co_await connection_.Changed();
  }

  awaitable<void> Dismiss(Answer answer) {
    co_await AwaitEarlierResponses();
    if (!ended_) co_await SendAnswer(std::move(answer));
    co_await connection_.Dismiss();
  }

  // Only WebSocket may take the connection out of our sight; h2c would carry more requests.
  static bool KeepUpgrade(Head& request) {
    const std::string protocol = ToLower(FindHeader(request.headers, "upgrade"));
    if (protocol.empty()) return false;
    if (protocol.find("h2") == protocol.npos && protocol.find("http/") == protocol.npos)
      return true;
    RemoveHeader(request.headers, "upgrade");
    RemoveHeader(request.headers, "http2-settings");
    return false;
  }

  awaitable<void> PassRequestBody(Http1Parser& parser, Exchange& exchange) {
    const Http1Parser::BodySink sink = [&](std::string_view data) {
      exchange.OnRequestBody(data);
      QueueBody(Server(), parser, data);
    };
    for (;;) {
      client_.Consume(parser.ParseBody(client_.received(), sink));
      if (parser.IsDone() && parser.IsChunked()) Server().Queue(FormatLastChunk(parser.trailers));
      co_await FlushToServer();
      if (parser.IsDone()) co_return;
      const bool more = co_await client_.Receive();
      if (!more) co_return;  // The server sees the same early end.
    }
  }

  // Returns whether another may follow.
  awaitable<bool> PassRequest() {
    const auto parser = Http1Parser::Make(Http1Parser::Kind::kRequest);
    co_await ReadHead(client_, *parser);
    Head& request = parser->head;
    const auto pending = std::make_shared<Pending>(traffic_, connection_.route);
    pending->bodiless = request.method == "HEAD";
    pending->upgrade = KeepUpgrade(request);
    std::optional<Refusal> refusal = pending->exchange.Admit(request);
    if (!refusal && !connection_.server) {
      co_await connect_();
      refusal = connection_.route.failure;
    }
    if (refusal) {
      Answer answer = pending->exchange.Refuse(*refusal);
      co_await Dismiss(std::move(answer));
      co_return false;
    }

    pending_.push_back(pending);
    connected_ = true;
    connection_.Notify();
    Server().Queue(FormatHead(request));
    co_await PassRequestBody(*parser, pending->exchange);
    if (!parser->IsDone()) client_.Consume(client_.received().size());
    if (pending->upgrade || pending_.size() >= kDeepestPipeline) co_await AwaitEarlierResponses();
    if (upgraded_) co_await connection_.Copy(client_, Server());
    co_return !upgraded_;
  }

  awaitable<void> PassRequests() {
    std::string malformed;
    try {
      for (;;) {
        bool more = co_await client_.AwaitInput();
        if (!more) break;
        more = co_await PassRequest();
        if (!more) co_return;
      }
    } catch (const MalformedHttp& error) {
      malformed = std::string("malformed HTTP request: ") + error.what();
    }
    if (malformed.empty() && connected_) {
      co_await Server().EndOutput(&client_);
    } else if (malformed.empty()) {
      connection_.Close();
    } else {
      RecordConnection(traffic_, connection_.route.peer, "deny", kMalformedRule, malformed);
      if (connected_) co_await Server().EndOutput();
      const Refusal refusal{400, kMalformedRule, malformed};
      Answer answer = Explain(refusal, {}, connection_.route.gateway.has_value());
      co_await Dismiss(std::move(answer));
    }
  }

  awaitable<void> PassResponseBody(Http1Parser& parser, Exchange& exchange) {
    const Http1Parser::BodySink sink = [&](std::string_view data) {
      QueueBody(client_, parser, exchange.OnResponseBody(data));
    };
    for (;;) {
      Server().Consume(parser.ParseBody(Server().received(), sink));
      if (parser.IsDone()) break;
      co_await client_.Flush();
      co_await ReadMore(Server(), parser);
    }
    QueueBody(client_, parser, exchange.OnResponseBodyEnd());
    exchange.OnResponseTrailers(parser.trailers);
    if (parser.IsChunked()) client_.Queue(FormatLastChunk(parser.trailers));
    exchange.Finish();
  }

  awaitable<void> PassResponse(Pending& pending) {
    using Kind = Http1Parser::Kind;
    while (!pending.answered) {
      const auto parser =
          Http1Parser::Make(pending.bodiless ? Kind::kResponseToHead : Kind::kResponse);
      co_await ReadHead(Server(), *parser);
      const int status = parser->head.status;
      if (status < 100 || (status == 101 && !pending.upgrade)) throw MalformedHttp("bad status");
      pending.exchange.OnResponse(parser->head);
      client_.Queue(FormatHead(parser->head));
      upgraded_ = status == 101;
      pending.answered = status >= 200 || upgraded_;
      if (pending.answered) co_await PassResponseBody(*parser, pending.exchange);
      co_await client_.Flush();
    }
  }

  awaitable<void> PassResponses() {
    while (!connected_) co_await connection_.Changed();
    std::string malformed;
    try {
      while (!upgraded_) {
        const bool more = co_await Server().AwaitInput();
        // What a server says unasked, such as a 408 before it closes, answers nothing.
        if (!more || pending_.empty()) break;
        const std::shared_ptr<Pending> pending = pending_.front();
        co_await PassResponse(*pending);
        pending_.pop_front();
        connection_.Notify();
      }
    } catch (const MalformedHttp& error) {
      malformed = std::string("malformed HTTP response: ") + error.what();
    }
    if (upgraded_) co_return co_await connection_.Copy(Server(), client_);
    if (!malformed.empty() && pending_.front()->answered) {
      pending_.front()->exchange.Finish(malformed);
      throw MalformedHttp(malformed);  // Unless it is reset, a cut body may pass for a whole one.
    }
    if (!malformed.empty()) {
      const Refusal refusal{502, kMalformedRule, malformed};
      Answer answer = pending_.front()->exchange.Refuse(refusal);
      co_await SendAnswer(std::move(answer));
    }
    ended_ = true;
    pending_.clear();
    connection_.Notify();
    co_await client_.EndOutput(&Server());
  }

  Connection& connection_;
  Stream& client_;
  Traffic& traffic_;
  Connect connect_;
  std::deque<std::shared_ptr<Pending>> pending_;
  bool connected_ = false;
  bool upgraded_ = false;
  bool ended_ = false;  // The client gets nothing more.
};

}  // namespace

awaitable<void> RelayHttp1(Connection& connection, Traffic& traffic, Connect connect) {
  return Http1Relay::Run(connection, traffic, std::move(connect));
}

}  // namespace agentjail
