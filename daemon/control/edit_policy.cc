#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/audit/audit_log.h"
#include "daemon/config/sources.h"
#include "daemon/config/trust.h"
#include "daemon/control/handlers.h"
#include "daemon/control/plan_edits.h"
#include "daemon/sandbox/sandboxes.h"
#include "policy/config/settings.h"

namespace agentjail {
namespace {

EditTarget FindEditTarget(const Daemon& daemon, const v1::PolicyEdit& request) {
  EditTarget target{.path = MakePolicyRequest(request.context(), "", daemon.home).user_file,
                    .home = daemon.home,
                    .root = ProjectOf(daemon, request.context())};
  if (request.project()) {
    target.project = target.root;
    if (target.project.size() <= 1 || target.project == daemon.home) {
      throw UserError("this directory is not a project; change to one, or drop --project");
    }
    target.path = JoinPath(StateDirectory(target.project), kPolicyFile);
    // An agent or a cloned repository could have pointed it at any file of the user's.
    if (!ResolvePath(daemon.host, target.path).links.empty()) {
      throw UserError(target.path + " is reached through a link; edit it by hand");
    }
  }
  target.name = AbbreviateHome(target.path, daemon.home);
  const auto bytes = Inputs().Read(target.path, target.name);
  target.exists = bytes.has_value();
  target.bytes = bytes.value_or("");
  return target;
}

std::string DescribeEdit(const Edit& edit) {
  const std::string value = Display(Scalar(edit.value));
  if (edit.operation == Edit::Operation::kSet) return "set " + edit.key + " to " + value;
  const bool adds = edit.operation == Edit::Operation::kAdd;
  return (adds ? "added " + value + " to " : "removed " + value + " from ") + edit.key;
}

// A grant lifts a denial that someone wrote only once the person has agreed to that.
void AskAboutLiftedDenials(const std::vector<Edit>& edits, const EditTarget& target,
                           v1::PolicyEditReply& reply) {
  for (const Edit& edit : edits) {
    if (edit.operation != Edit::Operation::kRemove ||
        RequireKey(edit.key).role != Key::Role::kDenials)
      continue;
    const bool everywhere = target.project.empty() && edit.value.find_first_of("/~") != 0;
    reply.add_questions("Remove " + edit.value + " from " + edit.key + " in " + target.name +
                        (everywhere ? ", for every project?" : "?"));
  }
}

void RefuseIfOverruled(const Edit& edit, const PolicySources& sources, const std::string& home) {
  if (edit.operation == Edit::Operation::kRemove) return;
  const Key& key = RequireKey(edit.key);
  if (key.role == Key::Role::kDenials || key.name == "file.read_only") return;
  Value value = Scalar(edit.value);
  if (key.shape.is_collection()) value = {.kind = Value::Kind::kList, .items = {value}};
  std::vector<PolicyLayer> layers = {{.name = "this change", .assignments = {{&key, "", value}}}};
  std::ranges::copy_if(sources.layers, std::back_inserter(layers),
                       [](const PolicyLayer& layer) { return layer.layer == Layer::kManaged; });
  const Settings settings(layers, home);
  if (!settings.overruled().empty()) {
    throw UserError("managed policy forbids it: " + settings.overruled()[0] +
                    "; ask your administrator");
  }
}

// The person's own edit keeps a file trusted, unless the file held grants that they had not seen.
bool DeservesTrust(const EditTarget& target, const PolicySources& sources) {
  if (target.project.empty()) return false;
  const auto read = std::ranges::find(sources.files, target.path, &PolicySources::File::path);
  if (read == sources.files.end()) return !target.exists;
  if (read->sha256 != ContentHash(target.bytes)) return false;
  const Settings settings(sources.layers, target.home);
  return std::ranges::find(sources.layers, target.name, &PolicyLayer::name)->trusted ||
         std::ranges::count(settings.grants(), target.name, &Grant::file) == 0;
}

// A change that cannot be audited is not made.
void Save(Daemon& daemon, const EditTarget& target, const std::string& bytes,
          const v1::PolicyEditReply& reply, const std::string& reason) {
  const std::vector<std::string> changes(reply.changes().begin(), reply.changes().end());
  daemon.audit.Record({.kind = "policy",
                       .verdict = "allow",
                       .rule = "policy/edited",
                       .subject = Join(changes, "; "),
                       .reason = reason,
                       .details = {{"file", target.path}, {"sha256", ContentHash(bytes)}}});
  const std::string real = ResolvePath(daemon.host, target.path).path;  // Dotfiles are often links.
  const bool shared = !target.project.empty();
  const std::string directory(ParentOf(real));
  if (daemon.host.Stat(directory).kind == NodeKind::kAbsent) {
    MakeDirectories(directory);
    if (shared) Check(chmod(directory.c_str(), 0755), "chmod", directory);
  }
  const mode_t mode = target.exists ? daemon.host.Stat(real).mode & 0777 : 0644;
  WriteFileAtomically(real, bytes, shared ? mode : 0600);
}

void ReportRefusal(Daemon& daemon, const v1::PolicyEdit& request, const Edit& edit,
                   v1::PolicyEditReply& reply) {
  v1::WhyRequest why;
  *why.mutable_context() = request.context();
  why.set_subject(edit.value);
  if (edit.key == "network.extra_hosts") {
    why.set_question(v1::WhyRequest::HOST);
  } else if (edit.key == "file.read_only" || edit.key == "file.read_write") {
    why.set_question(edit.key == "file.read_only" ? v1::WhyRequest::READ : v1::WhyRequest::WRITE);
    const std::string path =
        JoinPath(ProjectOf(daemon, request.context()), ExpandHome(edit.value, daemon.home));
    why.set_subject(path);
    if (edit.value.find('*') == std::string::npos &&
        ResolvePath(daemon.host, path).kind == NodeKind::kAbsent) {
      reply.add_notices(edit.value +
                        " does not exist; a grant holds only for what exists at launch");
      return;
    }
  } else {
    return;
  }
  if (edit.value.find('*') != std::string::npos) return;
  const v1::WhyReply answer = AnswerWhy(daemon, why);
  if (answer.verdict() == "allow") return;
  reply.add_obstacles(edit.value + " is still refused: " + answer.reason() + " (" +
                      answer.source() + ")");
}

// Taking back a grant does not close a host that something else opens.
void ReportStillReached(Daemon& daemon, const v1::PolicyEdit& request, const Edit& edit,
                        v1::PolicyEditReply& reply) {
  if (edit.key != "network.extra_hosts" || edit.value.find('*') != std::string::npos) return;
  v1::WhyRequest why;
  *why.mutable_context() = request.context();
  why.set_question(v1::WhyRequest::HOST);
  why.set_subject(edit.value);
  const v1::WhyReply answer = AnswerWhy(daemon, why);
  if (answer.verdict() != "allow") return;
  reply.add_notices(edit.value + " is still allowed: " + answer.reason() + " (" + answer.source() +
                    "); to refuse it: agentjailctl policy add network.blocked_hosts " +
                    ShellQuote(edit.value));
}

void ReportRulesAndServers(const v1::PolicyEdit& request, const Policy& policy,
                           v1::PolicyEditReply& reply) {
  for (const std::string& value : request.values()) {
    if (request.operation() == v1::PolicyEdit::ALLOW_SERVER) {
      for (const Entry& entry : policy.mcp.blocked) {
        if (!GlobMatch(entry.value, value)) continue;
        reply.add_obstacles(value + " is still blocked by " + entry.value + " (" + entry.source +
                            "); remove that from mcp.blocked");
      }
    }
    if (request.operation() != v1::PolicyEdit::ENABLE_RULE) continue;
    for (const RuleInfo& rule : RulesNamed(policy, value)) {
      for (const Entry& entry : policy.disabled_rules) {
        if (!IsDisabled(rule, policy) || !NamesRule(entry.value, rule.id)) continue;
        reply.add_obstacles(rule.id + " is still disabled by " + entry.value + " (" + entry.source +
                            "); remove that from disabled_rules");
      }
    }
  }
}

// Says where another layer or key keeps an edit from having its effect.
void ReportEffect(Daemon& daemon, const v1::PolicyEdit& request, const std::vector<Edit>& edits,
                  v1::PolicyEditReply& reply) {
  const auto policy = PolicyFor(daemon, request.context());
  for (const std::string& notice : policy->notices) reply.add_notices(notice);
  ReportRulesAndServers(request, *policy, reply);
  for (const Edit& edit : edits) {
    const Setting& setting = policy->settings->Get(RequireKey(edit.key).name);
    if (edit.operation == Edit::Operation::kAdd) ReportRefusal(daemon, request, edit, reply);
    if (edit.operation == Edit::Operation::kRemove)
      ReportStillReached(daemon, request, edit, reply);
    if (edit.operation == Edit::Operation::kSet && !setting.key->shape.is_collection() &&
        setting.value.text != edit.value) {
      reply.add_obstacles(setting.name + " is still " + Display(setting.value) + " here, by " +
                          setting.source);
    }
  }
  const bool at_launch =
      request.key().starts_with("file.") || request.key().starts_with("secrets.") ||
      request.key().starts_with("sandbox.") || request.key().starts_with("credentials.") ||
      request.key().starts_with("desktop.");
  if (at_launch && !reply.changes().empty() && !daemon.sandboxes.List().empty()) {
    reply.add_notices("this holds from the next launch; restart a running agent to give it that");
  }
}

}  // namespace

v1::PolicyEditReply EditPolicy(Daemon& daemon, const v1::PolicyEdit& request) {
  const EditTarget target = FindEditTarget(daemon, request);
  v1::PolicyEditReply reply;
  reply.set_file(target.path);
  if (request.operation() == v1::PolicyEdit::INIT) {
    if (target.exists)
      throw UserError(target.name + " exists already; edit it, or move it away first");
    reply.add_changes("created " + target.name);
    Save(daemon, target, std::string(StarterPolicy(request.project())), reply, request.reason());
    return reply;
  }

  const v1::Context& context = request.context();
  const PolicySources sources = daemon.policies.Sources(context, ProjectOf(daemon, context));
  const std::vector<Edit> edits = PlanEdits(request, target, *PolicyFor(daemon, context));
  if (request.operation() == v1::PolicyEdit::ADD && !request.force()) {
    AskAboutLiftedDenials(edits, target, reply);
    if (!reply.questions().empty()) return reply;
  }
  std::string bytes = target.bytes;
  for (const Edit& edit : edits) {
    RefuseIfOverruled(edit, sources, daemon.home);
    std::string edited = ApplyEdit(bytes, edit, target.name);
    if (edited != bytes) reply.add_changes(DescribeEdit(edit));
    bytes = std::move(edited);
  }
  if (bytes != target.bytes) {
    ParseLayer(bytes, request.project() ? Layer::kProject : Layer::kUser, target.name);
    Save(daemon, target, bytes, reply, request.reason());
    if (DeservesTrust(target, sources)) RecordTrust(daemon, target.path, ContentHash(bytes));
    daemon.sandboxes.ReloadPolicies();
  }
  ReportEffect(daemon, request, edits, reply);
  return reply;
}

}  // namespace agentjail
