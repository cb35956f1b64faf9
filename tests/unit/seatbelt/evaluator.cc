#include "tests/unit/seatbelt/evaluator.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <set>
#include <stdexcept>

namespace agentjail::sbpl {
namespace {

[[noreturn]] void Reject(const std::string& why) { throw std::invalid_argument("SBPL: " + why); }

void SkipSpace(std::string_view& text) {
  while (!text.empty() && std::string_view(" \n;").find(text[0]) != text.npos) {
    text.remove_prefix(text[0] == ';' ? std::min(text.find('\n'), text.size()) : 1);
  }
}

Form ReadForm(std::string_view& text) {
  if (text.starts_with('(')) {
    Form list;
    text.remove_prefix(1);
    for (SkipSpace(text); !text.starts_with(')'); SkipSpace(text)) {
      if (text.empty()) Reject("a list is not closed");
      list.items.push_back(ReadForm(text));
    }
    text.remove_prefix(1);
    if (list.items.empty()) Reject("an empty list");
    return list;
  }
  const bool regex = text.starts_with("#\"");
  const bool quoted = regex || text.starts_with('"');
  text.remove_prefix(regex ? 2 : quoted ? 1 : 0);
  const size_t end = text.find_first_of(quoted ? "\"" : " \n();\"");
  if (end == text.npos || (!quoted && end == 0)) Reject("a stray quote or parenthesis");
  Form atom{regex    ? Form::Kind::kRegex
            : quoted ? Form::Kind::kString
                     : Form::Kind::kWord,
            std::string(text.substr(0, end))};
  if (!regex && atom.text.find('\\') != std::string::npos) Reject("an escape");
  text.remove_prefix(end + (quoted ? 1 : 0));
  return atom;
}

bool IsOperation(const std::string& word) {
  static const std::set<std::string> kOperations = {"default",          "file-read*",
                                                    "file-read-data",   "file-read-metadata",
                                                    "file-write*",      "file-write-create",
                                                    "file-write-data",  "file-write-unlink",
                                                    "file-ioctl",       "iokit-open",
                                                    "ipc-posix-sem",    "ipc-posix-shm",
                                                    "mach-lookup",      "mach-priv-task-port",
                                                    "network-bind",     "network-inbound",
                                                    "network-outbound", "process-exec",
                                                    "process-fork",     "process-info*",
                                                    "pseudo-tty",       "signal",
                                                    "sysctl-read",      "sysctl-write",
                                                    "system-fcntl",     "system-socket"};
  return kOperations.contains(word);
}

// How narrowly `written` covers `operation`; 0 if it does not.
int Narrowness(std::string_view written, std::string_view operation) {
  if (written == operation) return 3;
  if (written.ends_with('*') && operation.starts_with(written.substr(0, written.size() - 1)))
    return 2;
  return written == "default" ? 1 : 0;
}

bool MatchesAddress(const std::string& written, const Subject& subject) {
  std::string host;
  std::string port;
  if (!RE2::FullMatch(written, R"((localhost|\*):(\*|[1-9]\d*))", &host, &port)) {
    Reject("the address " + written);
  }
  return !subject.host.empty() && (host == "*" || host == subject.host) &&
         (port == "*" || std::stoi(port) == subject.port);
}

}  // namespace

Evaluator::Evaluator(const SeatbeltProfile& profile) {
  for (const std::string& parameter : profile.parameters) {
    const size_t equals = parameter.find('=');
    if (!parameters_.emplace(parameter.substr(0, equals), parameter.substr(equals + 1)).second) {
      Reject("a parameter is given twice");
    }
  }
  std::string_view text = profile.text;
  SkipSpace(text);
  const Form version = ReadForm(text);
  if (version.items.size() != 2 || version.items[0].text != "version") Reject("no version");
  for (SkipSpace(text); !text.empty(); SkipSpace(text)) AddClause(ReadForm(text));
}

void Evaluator::AddClause(const Form& form) {
  const std::string verdict = form.items.empty() ? form.text : form.items[0].text;
  if (form.items.empty() || (verdict != "allow" && verdict != "deny"))
    Reject("the form " + verdict);
  Clause clause{.allow = verdict == "allow"};
  for (size_t i = 1; i < form.items.size(); ++i) {
    const Form& item = form.items[i];
    if (item.kind == Form::Kind::kList) {
      Matches(item, {});  // Looks at every part of it.
      clause.filters.push_back(item);
    } else if (IsOperation(item.text) && clause.filters.empty()) {
      clause.operations.push_back(item.text);
    } else {
      Reject("the operation " + item.text);
    }
  }
  if (clause.operations.empty()) Reject("a clause without an operation");
  clauses_.push_back(std::move(clause));
}

std::string Evaluator::StringOf(const Form& value) const {
  if (value.kind == Form::Kind::kString) return value.text;
  if (value.items.size() != 2 || value.items[0].text != "param") Reject("no string");
  if (!parameters_.contains(value.items[1].text)) Reject("no parameter " + value.items[1].text);
  return parameters_.at(value.items[1].text);
}

bool Evaluator::MatchesValue(const std::string& kind, const Form& value,
                             const Subject& subject) const {
  if (kind == "literal" || kind == "subpath") {
    const std::string path = StringOf(value);
    if (!path.starts_with('/') || (path.size() > 1 && path.ends_with('/')))
      Reject("the path " + path);
    return subject.path == path ||
           (kind == "subpath" && subject.path.starts_with(path == "/" ? path : path + "/"));
  }
  if (kind == "regex" && value.kind == Form::Kind::kRegex) {
    auto& regex = regexes_[value.text];
    if (!regex) regex = std::make_shared<RE2>(value.text, RE2::Latin1);
    if (!regex->ok()) Reject("the regex " + value.text);
    return RE2::PartialMatch(subject.path, *regex);
  }
  if (kind == "global-name" || kind == "sysctl-name" || kind == "iokit-registry-entry-class") {
    return subject.name == StringOf(value);
  }
  if (kind == "sysctl-name-prefix") return subject.name.starts_with(StringOf(value));
  if (kind == "extension" && value.text == "com.apple.sandbox.pty") return subject.own_terminal;
  if (kind == "target" && value.text == "same-sandbox") return subject.same_sandbox;
  if (kind == "vnode-type") return subject.vnode == value.text;
  if (kind == "ioctl-command" || kind == "fcntl-command" || kind == "socket-domain" ||
      kind == "socket-protocol") {
    return subject.name == value.text;
  }
  Reject("the filter " + kind);
}

bool Evaluator::Matches(const Form& filter, const Subject& subject) const {
  const std::vector<Form>& items = filter.items;
  if (items.size() < 2) Reject("a filter without a value");
  const std::string& kind = items[0].text;
  if ((kind == "remote" || kind == "local") && items.size() == 3) {
    if (items[1].text == "ip") return MatchesAddress(StringOf(items[2]), subject);
    if (items[1].text == "unix-socket") return Matches(items[2], {.path = subject.socket});
  }
  if (kind == "require-not" && items.size() == 2) return !Matches(items[1], subject);
  size_t matches = 0;
  for (size_t i = 1; i < items.size(); ++i) {
    matches +=
        kind == "require-all" ? Matches(items[i], subject) : MatchesValue(kind, items[i], subject);
  }
  return kind == "require-all" ? matches == items.size() - 1 : matches > 0;
}

bool Evaluator::Allows(std::string_view operation, const Subject& subject,
                       Precedence precedence) const {
  bool allowed = false;
  int best = 0;
  for (const Clause& clause : clauses_) {
    int rank = 0;
    for (const std::string& written : clause.operations) {
      rank = std::max(rank, Narrowness(written, operation));
    }
    const auto matches = [&](const Form& filter) { return Matches(filter, subject); };
    if (rank == 0 || (!clause.filters.empty() && std::ranges::none_of(clause.filters, matches)))
      continue;
    rank = 2 * rank + (clause.filters.empty() ? 0 : 1);  // A filtered clause is narrower too.
    if (precedence == Precedence::kNarrowestOperation && rank < best) continue;
    best = rank;
    allowed = clause.allow;
  }
  return allowed;
}

bool Evaluator::Allows(std::string_view operation, const Subject& subject) const {
  const bool allowed = Allows(operation, subject, Precedence::kLastMatch);
  if (allowed != Allows(operation, subject, Precedence::kNarrowestOperation)) {
    Reject("precedence decides " + std::string(operation) + " " + subject.path);
  }
  return allowed;
}

}  // namespace agentjail::sbpl
