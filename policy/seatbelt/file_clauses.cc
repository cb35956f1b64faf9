#include <map>
#include <set>

#include "base/path.h"
#include "policy/files/macos_paths.h"
#include "policy/seatbelt/writer.h"

namespace agentjail::seatbelt {
namespace {

constexpr std::string_view kReadAndWrite = "file-read* file-write*";

// Of the terminals, the extension marks those that were opened inside.
constexpr std::string_view kDeviceClauses = R"((allow pseudo-tty)
(allow file-read* (literal "/dev") (literal "/dev/autofs_nowait"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/random" "/dev/urandom" "/dev/tty" "/dev/ptmx")
  (literal "/dev/stdin" "/dev/stdout" "/dev/stderr" "/dev/dtracehelper")
  (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty"))))";

// Matches a path whose last name fits one of `globs`.
std::string NameFilter(std::span<const std::string> globs) {
  std::string choices;
  for (const std::string& glob : globs) {
    choices += choices.empty() ? "" : "|";
    bool in_set = false;
    for (const char next : glob) {
      in_set = next == '[' || (in_set && next != ']');
      choices += in_set        ? std::string{next}
                 : next == '*' ? "[^/]*"
                 : next == '.' ? "\\."
                               : std::string{next};
    }
  }
  return "(regex #\"/(" + choices + ")$\")";
}

std::string DependencyFilter() {
  std::string choices;
  for (const std::string_view name : kDependencyDirectories) {
    choices.append(choices.empty() ? "" : "|").append(name[0] == '.' ? "\\" : "").append(name);
  }
  return "(regex #\"/(" + choices + ")/\")";
}

void WriteNameRule(const PathRule& rule, const NameRule& names, Writer& out) {
  std::string filter = "(require-all " + out.Subpath(rule.path) + " (vnode-type REGULAR-FILE)\n  " +
                       NameFilter(names.names);
  if (!names.exceptions.empty()) filter += "\n  (require-not " + NameFilter(names.exceptions) + ")";
  filter += "\n  (require-not " + DependencyFilter() + "))";
  out.Deny(names.access == Access::kNone ? kReadAndWrite : "file-write*", filter,
           RuleId({.path_class = names.path_class}));
}

// The map has each path after those that contain it, so the deepest rule is the last to match.
void WritePathRules(const Spec& spec, Writer& out) {
  out.Section("Files: the last match decides");
  for (const auto& [path, rule] : spec.files.all()) {
    const std::string filter = out.Subpath(path);
    const std::string_view id = RuleId(rule);
    if (rule.access == Access::kNone) {
      out.Deny(kReadAndWrite, filter, id);
    } else if (rule.access == Access::kRead) {
      out.Allow("file-read*", filter, id);
      out.Deny("file-write*", filter);
    } else {
      out.Allow(kReadAndWrite, filter, id);
      if (Contains("/dev", path)) out.Allow("file-ioctl", filter);
    }
    if (const auto names = NameRuleBeneath(spec, rule)) WriteNameRule(rule, *names, out);
  }
}

void WriteWays(const Spec& spec, Writer& out) {
  std::set<std::string_view> listed;
  const auto note_way = [&](std::string_view path) {
    while (path != "/") {
      path = ParentOf(path);
      const PathRule& rule = spec.files.Governing(path);
      if (rule.path_class == PathClass::kOutside && spec.files.ShowsBeneath(path))
        listed.insert(path);
    }
  };
  out.Section("The way to what is granted: links can be followed, and directories listed");
  out.Allow("file-read-metadata", "(vnode-type DIRECTORY)");
  for (const auto& [path, link] : spec.files.links()) {
    if (link.shown) note_way(path);
    if (!link.shown || spec.files.Governing(path).access != Access::kNone) continue;
    out.Allow("file-read*", "(require-all " + out.Literal(path) + " (vnode-type SYMLINK))");
  }
  for (const auto& [path, rule] : spec.files.all()) note_way(path);
  for (const std::string_view path : listed) {
    if (!Contains("/dev", path)) out.Allow("file-read*", out.Literal(path));
  }
}

// A rule names a path, so moving a directory above it would take its files out from under it.
void WritePins(const Spec& spec, Writer& out) {
  std::map<std::string_view, bool> pinned;  // Whether each is known to exist.
  const auto pin = [&](std::string_view path, bool exists) {
    if (spec.files.Governing(path).access == Access::kWrite) pinned[path] |= exists;
  };
  const auto pin_above = [&](std::string_view path, bool exists) {
    while ((path = ParentOf(path)) != "/") pin(path, exists);
  };
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.access != Access::kWrite) pin_above(path, rule.kind != NodeKind::kAbsent);
    // A link in a granted directory's place would lead the next launch elsewhere.
    if (rule.kind == NodeKind::kDirectory) pin(path, true);
  }
  for (const auto& [path, link] : spec.files.links()) {
    if (!link.pinned) continue;
    pin(path, true);
    pin_above(path, true);
  }
  out.Section("The way to what is protected can be neither moved nor made a link");
  for (const auto& [path, exists] : pinned) {
    if (exists) {
      out.Deny("file-write-unlink", out.Literal(path));
    } else {
      out.Deny("file-write-create", "(require-all " + out.Literal(path) + " (vnode-type SYMLINK))");
    }
  }
  out.Deny("system-fcntl", "(fcntl-command 80 110)", "these write through a read-only descriptor");
}

}  // namespace

void WriteFileClauses(const Spec& spec, Writer& out) {
  WritePathRules(spec, out);
  WriteWays(spec, out);
  WritePins(spec, out);
  out.Section("Devices");
  out.Line(kDeviceClauses);
  if (!spec.terminal.empty()) {
    out.Allow("file-read* file-write* file-ioctl", out.Literal(spec.terminal));
  }
  out.Deny("file-ioctl", "(ioctl-command 2147578994)", "TIOCSTI, which types into the terminal");
}

}  // namespace agentjail::seatbelt
