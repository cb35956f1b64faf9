#include "client/ctl/approvals.h"

#include "base/path.h"
#include "base/text.h"
#include "client/ctl/command_tree.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/ctl/times.h"
#include "client/rpc/connect.h"
#include "proto/approval.pb.h"

namespace agentjail::ctl {
namespace {

constexpr int kFilesShown = 8;

template <typename Reply>
Reply CallApprovals(const std::string& method, const google::protobuf::MessageLite& request) {
  Reply reply;
  CallDaemon(ConnectToControl(), "/agentjail.v1.Approvals/" + method, request, reply,
             std::chrono::seconds(60));
  return reply;
}

Json ApprovalJson(const v1::Approval& approval) {
  return {{"id", approval.id()},
          {"kind", approval.kind()},
          {"session", approval.session()},
          {"agent", approval.agent()},
          {"project", approval.project()},
          {"subject", approval.subject()},
          {"argv", JsonList(approval.argv())},
          {"directory", approval.directory()},
          {"program", approval.program()},
          {"reason", approval.reason()},
          {"files", JsonList(approval.files())},
          {"warnings", JsonList(approval.warnings())},
          {"time", UtcTime(approval.time())},
          {"expires", approval.expires() == 0 ? Json() : Json(UtcTime(approval.expires()))}};
}

std::string FileList(const v1::Approval& approval) {
  std::vector<std::string> names;
  for (const std::string& path : approval.files()) {
    if (std::ssize(names) == kFilesShown) break;
    const bool near = Contains(approval.directory(), ParentOf(path)) && approval.directory() != "/";
    names.push_back(near ? path.substr(approval.directory().size() + 1) : path);
  }
  const int more = approval.files_size() - kFilesShown;
  return Join(names, ", ") + (more > 0 ? " and " + std::to_string(more) + " more" : "");
}

// The reason is the sandbox's own text, so it comes before what it might imitate.
void PrintApproval(const v1::Approval& approval) {
  const bool runs = approval.kind() == "bypass" || approval.kind() == "server";
  std::string heading = approval.id() + "  " + approval.kind();
  if (approval.expires() != 0) {
    heading += "  from " + (approval.agent().empty() ? "sandbox" : approval.agent()) + " " +
               approval.session() + ", until " + LocalTime(approval.expires());
  }
  PrintLine(heading);
  std::vector<TableRow> table = {
      {"reason", approval.reason()},       {runs ? "command" : approval.kind(), approval.subject()},
      {"directory", approval.directory()}, {"program", approval.program()},
      {"project", approval.project()},     {"depends on", FileList(approval)}};
  for (const std::string& warning : approval.warnings()) table.push_back({"warning", warning});
  std::erase_if(table, [](const TableRow& row) { return row[1].empty(); });
  PrintTable(table, "  ");
}

int ListApprovals(const Options& options, bool remembered) {
  v1::ApprovalQuery query;
  query.set_remembered(remembered);
  const auto list = CallApprovals<v1::ApprovalList>("List", query);
  for (const v1::Approval& approval : list.approvals()) {
    options.json ? PrintJson(ApprovalJson(approval)) : PrintApproval(approval);
  }
  if (options.json) return 0;
  if (list.approvals().empty()) {
    PrintLine(remembered ? "No approval is remembered." : "No request is waiting.");
  } else if (!remembered) {
    PrintLine("Answer with: agentjailctl approve ID [--session|--always], or reject ID");
  }
  return 0;
}

std::string Confirmation(v1::ApprovalAnswer::Answer answer, const v1::Approval& approval) {
  switch (answer) {
    case v1::ApprovalAnswer::ONCE:
      return "Approved once";
    case v1::ApprovalAnswer::SESSION:
      return approval.kind() == "bypass" ? "Approved, with every later bypass of this sandbox"
                                         : "Approved for this sandbox";
    case v1::ApprovalAnswer::ALWAYS:
      return approval.files().empty() ? "Approved for always, in this project"
                                      : "Approved until there is a change in " + FileList(approval);
    case v1::ApprovalAnswer::FORGET:
      return "Forgotten";
    default:
      return "Rejected";
  }
}

int AnswerRequest(const Options& options, const std::string& id,
                  v1::ApprovalAnswer::Answer answer) {
  v1::ApprovalAnswer request;
  request.set_id(id);
  request.set_answer(answer);
  const auto approval = CallApprovals<v1::Approval>("Answer", request);
  if (options.json) {
    Json answered = ApprovalJson(approval);
    answered["answer"] = ToLower(v1::ApprovalAnswer::Answer_Name(answer));
    PrintJson(answered);
  } else {
    PrintLine(Confirmation(answer, approval) + ": " + approval.subject());
  }
  return 0;
}

struct ApprovalArguments {
  std::string id;
  bool session = false;
  bool always = false;
  bool remembered = false;
  bool log = false;
};

}  // namespace

void AddApprovalCommands(CommandTree& tree, const Options& options) {
  const auto given = std::make_shared<ApprovalArguments>();
  const auto add_answer = [&](CLI::App& parent, const char* name, const char* help,
                              v1::ApprovalAnswer::Answer plain) {
    CLI::App& command = tree.Command(parent, name, help, [&options, given, plain] {
      const auto lasting = given->always ? v1::ApprovalAnswer::ALWAYS : v1::ApprovalAnswer::SESSION;
      return AnswerRequest(options, given->id, given->always || given->session ? lasting : plain);
    });
    command.add_option("ID", given->id, "As `agentjailctl approvals` shows it")->required();
    if (plain != v1::ApprovalAnswer::ONCE) return;
    command.add_flag("--always", given->always, "Until a file that it depends on changes")
        ->excludes(command.add_flag("--session", given->session,
                                    "Also that sandbox's later bypasses, or this host or call"));
    command.add_flag("-y,--yes")->group("");
  };
  const auto list = [&options, given] {
    if (given->log) return ShowAudit(options, {.kinds = {"approval"}});
    return ListApprovals(options, given->remembered);
  };

  CLI::App& root = tree.root();
  CLI::App& approvals = tree.Command(root, "approvals", "The requests that wait for you", list);
  approvals.add_flag("--remembered", given->remembered, "What `approve --always` stored instead");
  tree.Command(approvals, "list", "The same as approvals", list)
      .add_flag("--remembered", given->remembered, "What `approve --always` stored instead");
  add_answer(approvals, "forget", "End an approval for always", v1::ApprovalAnswer::FORGET);
  add_answer(root, "approve", "Let a request through", v1::ApprovalAnswer::ONCE);
  add_answer(root, "reject", "Refuse a request", v1::ApprovalAnswer::REJECT);

  tree.Command(root, "grants", "The same as approvals", list)
      .add_flag("--log", given->log, "Past requests and their answers");
  CLI::App& grant = tree.Group("grant", "The same as approve and reject");
  add_answer(grant, "approve", "Let a request through", v1::ApprovalAnswer::ONCE);
  add_answer(grant, "deny", "Refuse a request", v1::ApprovalAnswer::REJECT);
}

}  // namespace agentjail::ctl
