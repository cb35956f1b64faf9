#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "client/ctl/commands.h"
#include "client/ctl/settings_view.h"

namespace agentjail::ctl {
namespace {

v1::PolicyQuery QueryFor(const Options& options) {
  v1::PolicyQuery query;
  *query.mutable_context() = MakeContext(options.scope);
  return query;
}

// Returns whether it passed.
bool CheckOnce(const Options& options, const v1::PolicyQuery& query) {
  ControlClient client;
  v1::PolicyDescription result;
  std::vector<std::string> errors;
  try {
    result = client.DescribePolicy(query);
    errors.assign(result.failed_examples().begin(), result.failed_examples().end());
  } catch (const UserError& error) {
    errors.emplace_back(error.what());
  }
  if (options.json) {
    PrintJson({{"ok", errors.empty()},
               {"files", JsonList(result.files())},
               {"errors", errors},
               {"notices", JsonList(result.notices())}});
    return errors.empty();
  }
  WarnAll(result.notices());
  WarnAll(errors);
  if (!errors.empty()) return false;
  for (const std::string& file : result.files()) PrintLine("ok: " + ShortPath(file));
  if (!result.rules().empty()) {
    PrintLine("ok: " + Plural(result.rules_size(), "rule", "rules") + " and their examples");
  }
  return true;
}

}  // namespace

int ShowPolicy(const Options& options, const std::string& prefix) {
  const v1::PolicyDescription policy = ControlClient().DescribePolicy(QueryFor(options));
  const Json settings = SettingsJson(policy, prefix);
  if (settings.empty()) {
    throw UserError("no setting is named '" + prefix + "'; see: agentjailctl policy show");
  }
  if (options.json) {
    PrintJson({{"settings", settings},
               {"files", JsonList(policy.files())},
               {"notices", JsonList(policy.notices())}});
    return 0;
  }
  PrintTable(SettingsTable(policy, prefix, /*brief=*/false));
  WarnAll(policy.notices());
  return 0;
}

int CheckPolicy(const Options& options, const std::vector<std::string>& files, bool managed) {
  v1::PolicyQuery query = QueryFor(options);
  query.set_with_rules(true);
  query.set_check_examples(true);
  query.set_check_as_managed(managed);
  bool passed = !files.empty() || CheckOnce(options, query);
  for (const std::string& file : files) {
    query.set_check_file(file == "-" ? "/dev/stdin" : JoinPath(query.context().directory(), file));
    passed &= CheckOnce(options, query);
  }
  return passed ? 0 : 1;
}

int PrintSchema() {
  v1::PolicyQuery query;
  query.set_with_schema(true);
  PrintRaw(ControlClient().DescribePolicy(query).schema());
  return 0;
}

int ListRules(const Options& options) {
  v1::PolicyQuery query = QueryFor(options);
  query.set_with_rules(true);
  const v1::PolicyDescription policy = ControlClient().DescribePolicy(query);
  std::vector<TableRow> table = {{"RULE", "VERDICT", "STATE", "SUMMARY"}};
  Json rules = Json::array();
  for (const auto& rule : policy.rules()) {
    const char* state = rule.locked() ? "locked" : rule.disabled() ? "disabled" : "enabled";
    table.push_back({rule.id(), rule.verdict(), state, rule.summary()});
    rules.push_back({{"id", rule.id()},
                     {"verdict", rule.verdict()},
                     {"enabled", !rule.disabled()},
                     {"locked", rule.locked()},
                     {"summary", rule.summary()}});
  }
  options.json ? PrintJson({{"rules", rules}}) : PrintTable(table);
  WarnAll(policy.notices());
  return 0;
}

int ListServers(const Options& options) {
  v1::PolicyQuery query = QueryFor(options);
  query.set_with_servers(true);
  const v1::PolicyDescription policy = ControlClient().DescribePolicy(query);
  Json settings = SettingsJson(policy, "mcp");
  std::vector<TableRow> table = SettingsTable(policy, "mcp", /*brief=*/false);
  Json configured = Json::array();
  for (const auto& server : policy.servers()) {
    table.push_back({"configured", server.value(), "your settings for " + server.source()});
    configured.push_back({{"name", server.value()}, {"agent", server.source()}});
  }
  if (options.json) {
    PrintJson({{"allowed", settings["mcp.allowed"]["value"]},
               {"blocked", settings["mcp.blocked"]["value"]},
               {"configured", configured},
               {"settings", settings}});
    return 0;
  }
  PrintTable(table);
  PrintLine(std::string("A server that is neither allowed nor configured is ") +
            (settings["mcp.allowed"]["value"].empty() ? "asked about." : "denied."));
  WarnAll(policy.notices());
  return 0;
}

int EditPolicy(const Options& options, v1::PolicyEdit edit, bool yes) {
  *edit.mutable_context() = MakeContext(options.scope);
  ControlClient client;
  v1::PolicyEditReply reply = client.EditPolicy(edit);
  if (!reply.questions().empty()) {
    if (!yes && !std::all_of(reply.questions().begin(), reply.questions().end(), Confirm)) {
      throw UserError("nothing was changed; answer y, or pass --yes");
    }
    edit.set_force(true);
    reply = client.EditPolicy(edit);
  }
  if (options.json) {
    PrintJson({{"file", reply.file()},
               {"changes", JsonList(reply.changes())},
               {"notices", JsonList(reply.notices())},
               {"obstacles", JsonList(reply.obstacles())}});
  } else {
    const bool names_file = edit.operation() == v1::PolicyEdit::INIT;
    const std::string file = names_file ? "" : ShortPath(reply.file()) + ": ";
    for (const std::string& change : reply.changes()) PrintLine(file + change);
    if (reply.changes().empty()) PrintLine(file + "nothing to change");
    WarnAll(reply.notices());
    WarnAll(reply.obstacles());
  }
  return reply.obstacles().empty() ? 0 : 1;
}

}  // namespace agentjail::ctl
