#include "client/ctl/pod/pod.h"

#include <fcntl.h>
#include <poll.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/pod_layout.h"
#include "base/session_log.h"
#include "client/ctl/pod/files.h"
#include "client/ctl/pod/frames.h"
#include "client/ctl/pod/server.h"
#include "client/rpc/connect.h"
#include "proto/control.pb.h"

namespace agentjail::pod {
namespace {

// Joins the standard streams to the server, until either side ends.
void RelayFrames(int server) {
  SetNonBlocking(server);
  std::string unsent;
  for (;;) {
    pollfd watched[] = {{unsent.empty() ? STDIN_FILENO : -1, POLLIN},
                        {server, static_cast<short>(unsent.empty() ? POLLIN : POLLIN | POLLOUT)}};
    poll(watched, std::size(watched), -1);
    if (watched[0].revents != 0) {
      const std::optional<std::string> bytes = ReadSome(STDIN_FILENO);
      if (!bytes) return;
      unsent = *bytes;
    }
    if (!WriteSome(server, unsent)) unsent.clear();
    const std::optional<std::string> bytes = ReadSome(server);
    if (!bytes) return;
    WriteAll(STDOUT_FILENO, *bytes, "standard output");
  }
}

// A follower holds no connection, so the pod ends with its command, and the follower with the pod.
void SendLog(const std::string& start, bool follow) {
  SessionLogReader log(LogPath(), std::stoull(start));
  do {
    while (const std::optional<std::string> block = log.Read()) {
      WriteAll(STDOUT_FILENO, *block, "standard output");
    }
  } while (follow && usleep(20'000) == 0);
}

void AnswerAuditQuery() {
  v1::AuditQuery query;
  v1::AuditPage page;
  if (!query.ParseFromString(ReadAll(STDIN_FILENO, kMaxFrameBytes, "the query"))) {
    throw UserError("the audit query is garbled");
  }
  CallDaemon(ConnectToControl(), "/agentjail.v1.Control/ReadAudit", query, page,
             std::chrono::minutes(1));
  WriteAll(STDOUT_FILENO, page.SerializeAsString(), "standard output");
}

void RunVerb(const std::string& verb, const std::string& operand) {
  if (verb == "follow-log") return SendLog(operand, /*follow=*/true);
  const UniqueFd server = ConnectToServer();
  if (!server) throw UserError("the pod is ending; run the command again");
  if (verb == "connect") return RelayFrames(server.get());
  if (verb == "receive") return ReceiveProject(operand);
  if (verb == "send-base") return SendBase();
  if (verb == "send-work" || verb == "send-all") return SendWork(operand, verb == "send-all");
  if (verb == "send-log") return SendLog(operand, /*follow=*/false);
  if (verb == "audit") return AnswerAuditQuery();
  throw UserError("the image's agentjail cannot do `" + verb + "`; build a newer image");
}

}  // namespace
}  // namespace agentjail::pod

namespace agentjail::ctl {

int RunPodCommand(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || std::getenv(pod::kSessionVariable) == nullptr) {
    throw UserError("`pod` runs only in a remote session's pod; see: agentjailctl session --help");
  }
  const std::string operand = arguments.size() > 2 ? arguments[2] : "";
  signal(SIGPIPE, SIG_IGN);
  if (arguments[1] == "serve") return pod::Serve(std::chrono::seconds(std::stol(operand)));
  pod::RunVerb(arguments[1], operand);
  return 0;
}

}  // namespace agentjail::ctl
