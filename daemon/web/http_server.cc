#include "daemon/web/http_server.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/http/relay/http1_parser.h"

namespace agentjail::web {
namespace {

// A browser adds the cookies of every other server on 127.0.0.1, so this is not tight.
constexpr size_t kLargestRequest = 32 << 10;
constexpr size_t kMostVisitors = 64;
constexpr size_t kMostWorkers = 32;
constexpr auto kPatience = std::chrono::seconds(10);

constexpr std::pair<const char*, const char*> kStandingHeaders[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
     "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
    {"Connection", "close"}};

UniqueFd ListenOnPort(uint16_t& port) {
  UniqueFd listener = OpenSocket(AF_INET, SOCK_STREAM, Blocking::kNo);
  if (!listener) ThrowErrno("make the page's socket");
  const int on = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener.get(), generic, size) == -1 || listen(listener.get(), SOMAXCONN) == -1) {
    const std::string cause = std::generic_category().message(errno);
    throw UserError("cannot listen on 127.0.0.1:" + std::to_string(port) + ": " + cause +
                    "; choose another --port");
  }
  Check(getsockname(listener.get(), generic, &size), "find the page's port");
  port = ntohs(address.sin_port);
  return listener;
}

void SendAnswer(int socket, const Answer& answer) {
  const timeval patience{.tv_sec = kPatience.count()};
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  try {
    WriteAll(socket, FormatHead(answer.head) + answer.body, "the page's connection");
  } catch (const std::system_error&) {
    // The browser went away.
  }
  shutdown(socket, SHUT_WR);
}

}  // namespace

Answer MakeAnswer(int status, std::string_view type, std::string body) {
  Head head{.status = status, .reason = status == 200 ? "OK" : "Refused", .version = "HTTP/1.1"};
  head.headers = {{"Content-Type", std::string(type) + "; charset=utf-8"},
                  {"Content-Length", std::to_string(body.size())}};
  for (const auto& [name, value] : kStandingHeaders) head.headers.push_back({name, value});
  return {std::move(head), std::move(body)};
}

Answer TextAnswer(int status, std::string_view message) {
  return MakeAnswer(status, "text/plain", Printable(message) + "\n");
}

HttpServer::HttpServer(uint16_t port, Handler handler)
    : handler_(std::move(handler)), listener_(ListenOnPort(port)), port_(port), bell_(MakeBell()) {}

HttpServer::~HttpServer() {
  for (Worker& worker : workers_) shutdown(worker.socket.get(), SHUT_RDWR);
  for (Worker& worker : workers_) worker.thread.join();
}

void HttpServer::Interrupt() { RingBell(bell_.get()); }

void HttpServer::ServeFor(std::chrono::milliseconds period) {
  const auto end = std::chrono::steady_clock::now() + period;
  for (auto now = end - period; now < end; now = std::chrono::steady_clock::now()) {
    Reap();
    visitors_.remove_if([&](const Visitor& each) { return !each.socket || each.deadline < now; });
    std::vector<pollfd> watched = {{bell_.get(), POLLIN}, {listener_.get(), POLLIN}};
    for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN});
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(end - now);
    if (poll(watched.data(), watched.size(), static_cast<int>(wait.count())) <= 0) continue;
    if (watched[0].revents != 0) return;
    size_t place = 2;
    for (Visitor& visitor : visitors_) {
      if (watched[place++].revents != 0) Read(visitor);
    }
    if (watched[1].revents != 0) Accept();
  }
}

void HttpServer::Accept() {
  UniqueFd socket = AcceptConnection(listener_.get());
  if (socket) {
    if (visitors_.size() == kMostVisitors) visitors_.pop_front();
    visitors_.push_back({std::move(socket), std::chrono::steady_clock::now() + kPatience});
  } else if (errno == EMFILE || errno == ENFILE) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // It would be offered again.
  }
}

void HttpServer::Read(Visitor& visitor) {
  char block[16 << 10];
  const ssize_t count = recv(visitor.socket.get(), block, sizeof block, MSG_DONTWAIT);
  if (count == -1 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return visitor.socket.reset();
  if (visitor.turned_away) return;
  visitor.received.append(block, count);
  if (visitor.received.size() > kLargestRequest) {
    return TurnAway(visitor, 431, "a request may have 32 KiB; clear the cookies of 127.0.0.1");
  }
  try {
    Dispatch(visitor);
  } catch (const MalformedHttp& error) {
    TurnAway(visitor, 400, std::string("this is not HTTP: ") + error.what());
  }
}

void HttpServer::Dispatch(Visitor& visitor) {
  const auto parser = Http1Parser::Make(Http1Parser::Kind::kRequest);
  parser->ParseHead(visitor.received);
  if (!parser->HasHead()) return;
  if (!parser->IsDone()) return TurnAway(visitor, 413, "no request here takes a body");
  if (workers_.size() >= kMostWorkers) return TurnAway(visitor, 503, "too many requests at once");
  std::list<Worker> started(1);
  Worker& worker = started.front();
  worker.socket = std::move(visitor.socket);
  worker.thread = std::thread([this, &worker, request = std::move(parser->head)] {
    SendAnswer(worker.socket.get(), handler_(request));
    worker.done = true;
  });
  workers_.splice(workers_.end(), started);
}

// The rest is read and dropped: closing now would reset the connection, and lose the answer.
void HttpServer::TurnAway(Visitor& visitor, int status, std::string_view message) {
  SendAnswer(visitor.socket.get(), TextAnswer(status, message));
  visitor.turned_away = true;
}

void HttpServer::Reap() {
  workers_.remove_if([](Worker& worker) {
    if (!worker.done) return false;
    worker.thread.join();
    return true;
  });
}

}  // namespace agentjail::web
