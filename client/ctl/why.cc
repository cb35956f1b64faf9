#include <iostream>

#include "base/text.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"

namespace agentjail::ctl {
namespace {

v1::WhyReply AskAndPrint(ControlClient& client, const Options& options, const Question& question) {
  v1::WhyRequest request;
  *request.mutable_context() = MakeContext(options.scope);
  *request.mutable_platform() = LaunchPlatform();
  request.set_agent(question.agent);
  request.set_question(question.kind);
  request.set_subject(question.subject);
  v1::WhyReply reply = client.Why(request);
  const std::string asked = ToLower(v1::WhyRequest::Question_Name(question.kind));
  if (options.json) {
    PrintJson({{"question", asked},
               {"subject", reply.subject()},
               {"allowed", reply.verdict() == "allow"},
               {"verdict", reply.verdict()},
               {"rule", reply.rule()},
               {"source", reply.source()},
               {"reason", reply.reason()},
               {"remedy", reply.remedy()},
               {"notices", JsonList(reply.notices())}});
    return reply;
  }
  PrintRaw(Cell(reply.verdict()) + ": ");
  PrintLine(asked + " " + reply.subject());
  std::vector<TableRow> lines = {{"reason", reply.reason()}};
  if (!reply.rule().empty()) lines.push_back({"rule", reply.rule()});
  if (!reply.source().empty()) lines.push_back({"source", reply.source()});
  if (!reply.remedy().empty()) lines.push_back({"to allow", reply.remedy()});
  PrintTable(lines, "  ");
  return reply;
}

}  // namespace

int AskWhy(const Options& options, const Question& question) {
  ControlClient client;
  const v1::WhyReply reply = AskAndPrint(client, options, question);
  if (!options.json) WarnAll(reply.notices());
  return reply.verdict() == "allow" ? 0 : 1;
}

int Try(const Options& options, Question question) {
  if (!question.subject.empty()) {
    AskWhy(options, question);
    return 0;
  }
  ControlClient client;
  for (std::string line; std::getline(std::cin, line);) {
    question.subject = Trim(line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line);
    if (question.subject.empty()) continue;
    AskAndPrint(client, options, question);
    FlushOutput();
  }
  return 0;
}

}  // namespace agentjail::ctl
