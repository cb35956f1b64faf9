#include "client/permish/permish_flags.h"

#include "base/text.h"
#include "client/launcher/launch.h"

namespace agentjail {
namespace {

constexpr int kPermishUsage = 2;

bool TakeSwitch(std::string_view word, PermishFlags& flags) {
  v1::Permissions& given = flags.permissions;
  if (word == "--read-any" || word == "--write-any") given.set_read_any(true);
  if (word == "--write" || word == "--write-git" || word == "--write-any") given.set_write(true);
  if (word == "--write-git") given.set_write_git(true);
  if (word == "--write-any") given.set_write_any(true);
  if (word == "--net") given.set_net(true);
  if (word == "--full") given.set_full(true);
  flags.quiet |= word == "--quiet";
  flags.explain |= word == "--explain";
  flags.help |= word == "--help" || word == "-h";
  for (const std::string_view known : {"--read-any", "--write", "--write-git", "--write-any",
                                       "--net", "--full", "--quiet", "--explain", "--help", "-h"}) {
    if (word == known) return true;
  }
  return false;
}

// Returns how many arguments the flag at the front took.
size_t TakePath(std::span<const std::string> arguments, v1::Permissions& given) {
  const std::string& word = arguments[0];
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  if (name != "--workspace" && name != "--read-path" && name != "--write-path") {
    throw ExitError(kPermishUsage,
                    "error: unknown flag " + word + "; `permish --help` lists the flags");
  }
  const bool joined = equals != std::string::npos;
  const bool follows = arguments.size() > 1 && !arguments[1].starts_with('-');
  const std::string path = joined ? word.substr(equals + 1) : follows ? arguments[1] : "";
  if (path.empty()) throw ExitError(kPermishUsage, "error: " + name + " needs a path");
  if (name == "--workspace") given.set_workspace(path);
  if (name == "--read-path") given.add_read_paths(path);
  if (name == "--write-path") given.add_write_paths(path);
  return joined ? 1 : 2;
}

std::string Label(const v1::Permissions& given) {
  if (given.full()) return "full";
  std::string label = given.read_any() ? "read-any" : "read";
  if (given.write()) label += given.write_any() ? "+write-any" : "+write";
  if (given.write_git() && !given.write_any()) label += "+git";
  return given.net() ? label + "+net" : label;
}

std::string_view Icon(const v1::Permissions& given) {
  if (given.full()) return "⚠️";
  if (given.net()) return "🌐";
  if (given.write_any()) return "⚠️";
  if (given.write_git()) return "🔧";
  return given.write() ? "✏️" : "👁";
}

}  // namespace

PermishFlags ParsePermishFlags(std::span<const std::string> arguments) {
  PermishFlags flags;
  while (!arguments.empty() && arguments[0].starts_with('-') && arguments[0] != "--") {
    arguments = arguments.subspan(
        TakeSwitch(arguments[0], flags) ? 1 : TakePath(arguments, flags.permissions));
  }
  if (!arguments.empty() && arguments[0] == "--") arguments = arguments.subspan(1);
  flags.command.assign(arguments.begin(), arguments.end());
  if (flags.command.empty() && !flags.help) {
    throw ExitError(kPermishUsage, "error: no command supplied — put the command after `--`");
  }
  flags.permissions.set_label(Label(flags.permissions));
  return flags;
}

std::string PermishBanner(const PermishFlags& flags) {
  return "[permish] " + std::string(Icon(flags.permissions)) + " " + flags.permissions.label() +
         "  " + Printable(ShellJoin(flags.command)) + "\n";
}

std::string_view PermishHelp() {
  return R"(Usage: permish [flags] -- COMMAND...

Runs one command with the permissions that it declares. With no flag it reads the workspace and
the system, writes only a fresh /tmp, and has no network.

  --read-any         read everywhere
  --write            write the workspace, except its .git
  --write-git        write the workspace and its .git
  --write-any        read and write everywhere, except the workspace's .git
  --net              use the network
  --full             no sandbox
  --workspace PATH   the workspace, where the command starts (default: this directory)
  --read-path PATH   read one more path; may be repeated
  --write-path PATH  write one more path; may be repeated
  --quiet            no banner
  --explain          print what would be enforced, and run nothing
)";
}

}  // namespace agentjail
