#include <algorithm>

#include "base/path.h"
#include "policy/rules/command_judge.h"

namespace agentjail::rules {
namespace {

bool IsSocketPath(std::string_view path) {
  return path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/");
}

// Git's ways to say "from the top of the work tree".
bool IsWholePathspec(std::string_view pathspec) {
  return pathspec == ":/" || pathspec == ":/*" || pathspec == ":(top)" ||
         pathspec.starts_with(":!") || pathspec.starts_with(":(exclude)");
}

}  // namespace

std::string CommandJudge::Absolute(std::string_view path) const {
  return NormalizePath(JoinPath(shell_.directory(), path));
}

std::string CommandJudge::ThroughNewLink(std::string path, bool follow_last) const {
  if (links_.empty()) return path;
  const std::string normal = NormalizePath(path);
  std::string_view link =
      follow_last || path.ends_with('/') ? std::string_view(normal) : ParentOf(normal);
  for (; link.size() > 1; link = ParentOf(link)) {
    if (const auto found = links_.find(link); found != links_.end())
      return found->second + normal.substr(link.size());
  }
  return path;
}

Location CommandJudge::Touch(std::string_view action, std::string_view path) {
  constexpr size_t kWorkPerPath = 128;
  const std::string absolute =
      ThroughNewLink(JoinPath(shell_.directory(), path), FollowsLink(action));
  shell_.Charge(kWorkPerPath + absolute.size());
  if (path.empty() || in_container_) return {};
  Location location = findings_.ReportPath({.action = action, .command = command_}, absolute);
  // With no kernel behind the hook, the policy's own `file.*` keys fall to it.
  const Spec& spec = findings_.spec();
  if (!IsConfined(spec) && spec.files.Governing(location.path).path_class == PathClass::kPolicy) {
    const bool reads = action == "use" || action.starts_with("read");
    findings_.ApplySpec(absolute, location, reads ? Access::kRead : Access::kWrite);
  }
  return location;
}

shell::Value CommandJudge::Read(std::string_view action, const Value& path, const Value& input) {
  if (NamesInput(path.text)) return input;
  if (path.text == "/dev/null") return {};
  const Location location = Touch(action, path.text);
  const auto written = written_.empty() ? written_.end() : written_.find(Absolute(path.text));
  Value content = written == written_.end() ? Value::Unknown() : written->second;
  shell_.Charge(content.text.size());
  const bool secret = (location.in & (kCredential | kSecretName)) != 0;
  if (secret && action != "use" && (location.in & (kPublic | kTemporary)) == 0) {
    content.origins |= shell::kSecretFile;
  }
  if (location.path.starts_with("/proc/") && location.path.ends_with("/environ")) {
    content.origins |= shell::kEnvironment;
  }
  return content;
}

shell::Value CommandJudge::ReadFile(const Value& path) { return Read("read", path, {}); }

void CommandJudge::WriteFile(const Value& path, const Value& content, bool append) {
  if (path.text == "/dev/null" || path.text == "-") return;
  if (IsSocketPath(path.text)) return Send(content);
  Touch("write", path.text);
  shell_.Charge(content.text.size());
  Value& file = written_[Absolute(path.text)];
  if (!append) file = {};
  file += content;
}

// A request's field: "@file", "name=@file;type=x", "name=<file", "name@file", or text.
shell::Value CommandJudge::ReadForm(const Value& field, const Value& input) {
  std::string_view text = field.text;
  const size_t mark = text.find_first_of("=@");
  if (mark == std::string_view::npos || text.find_first_of("{\" /") < mark) return field;
  text.remove_prefix(mark + (text[mark] == '=' ? 1 : 0));
  if (!text.starts_with('@') && !text.starts_with('<')) return field;
  text = text.substr(1, text.find(';') - 1);
  return Read("read", {ExpandHome(text, findings_.spec().home)}, input);
}

void CommandJudge::Remove(std::string_view action, const Value& path) {
  Touch(action, path.text);
  if (!links_.empty()) links_.erase(Absolute(path.text));
  // The variable may be in the path, or in the directory that `cd` was given.
  std::string emptied = path.text;
  std::erase(emptied, shell::kUnset);
  if (emptied.empty()) return;
  // A substitution that fails is empty too.
  if (emptied == Value::Unknown().text + "/*") Touch("remove-if-empty", "/*");
  emptied = JoinPath(shell_.directory(), emptied);
  if (std::erase(emptied, shell::kUnset) > 0 || path.text.find(shell::kUnset) != std::string::npos)
    Touch("remove-if-empty", emptied);
}

void CommandJudge::Discard(const std::string& pathspec) {
  // A repository nested in the project has as much to lose as the project.
  const bool whole =
      IsWholePathspec(pathspec) ||
      (Contains(findings_.spec().project, shell_.directory()) &&
       Absolute(pathspec) == shell_.directory() &&
       findings_.host().Stat(shell_.directory() + "/.git").kind != NodeKind::kAbsent);
  Touch("discard", whole ? findings_.spec().project : pathspec);
}

// Whether `target` is a directory may depend on the script, so both readings are judged.
void CommandJudge::Copy(const Arguments& command, const Value& target, Role role) {
  links_.erase(Absolute(target.text));
  WriteFile(target, {}, true);
  for (const Operand& source : command.OwnOperands()) {
    if (source.role == Role::kTarget || source.role == Role::kMirror) continue;
    const auto written = written_.find(Absolute(source.value.text));
    const Value content = written == written_.end() ? Value::Unknown() : written->second;
    const std::string_view name = BaseName(source.value.text);
    const std::string inside = JoinPath(target.text, name.empty() || name == "." ? "*" : name);
    shell_.Charge(2 * target.text.size() + content.text.size());
    written_[Absolute(target.text)] = content;
    if (!inside.ends_with("/*")) WriteFile({inside}, content, false);
    if (role == Role::kMirror) Remove("remove-tree", {inside});
    if (command.name == "ln" && source.value.text.starts_with('/')) {
      const bool into = target.text.ends_with('/') || Absolute(target.text) == shell_.directory() ||
                        findings_.host().Stat(Absolute(target.text)).kind == NodeKind::kDirectory;
      links_[Absolute(into ? inside : target.text)] = source.value.text;
    }
  }
}

// Returns what the program takes in: its files, or else its input.
shell::Value CommandJudge::ReadSources(const Arguments& command, const Value& input) {
  std::optional<Value> content;
  ForEachArgument(command, [&](Role role, const Value& value) {
    if (role == Role::kUse) Touch("use", value.text);
    if (role == Role::kMount) Touch("use", value.text.substr(0, value.text.find(':')));
    if (role != Role::kRead && role != Role::kReadTree && role != Role::kForm) return;
    if (!content) content.emplace();
    *content += role == Role::kForm   ? ReadForm(value, input)
                : role == Role::kRead ? Read("read", value, input)
                                      : Read("read-tree", value, input);
  });
  if (!content) return input;
  // `rg PATTERN` searches its input if it has one.
  if (!command.program->default_operand.empty()) content->origins |= input.origins;
  return std::move(*content);
}

void CommandJudge::ChangeFiles(const Arguments& command, const Value& content) {
  const bool appends = command.Has("-a");
  ForEachArgument(command, [&](Role role, const Value& value) {
    if (role == Role::kWrite) WriteFile(value, content, appends);
    if (role == Role::kAlter) Touch("alter", value.text);
    if (role == Role::kMove) Touch("move", value.text);
    if (role == Role::kRemove) Remove("remove", value);
    if (role == Role::kRemoveTree) Remove("remove-tree", value);
    if (role == Role::kTarget || role == Role::kMirror) Copy(command, value, role);
    if (role == Role::kDiscard) Discard(value.text);
  });
}

}  // namespace agentjail::rules
