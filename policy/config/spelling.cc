#include "policy/config/spelling.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/config/shape.h"
#include "policy/network/host_pattern.h"
#include "policy/network/upstream_proxy.h"

namespace agentjail {
namespace {

[[noreturn]] void Misspelt(std::string_view text, const std::string& advice) {
  throw UserError("'" + std::string(text.substr(0, 200)) + "' " + advice);
}

bool IsWord(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

// Other tools give these a meaning. Taken literally they match nothing, and a denial would be void.
void RefuseBraces(std::string_view text) {
  static const RE2 alternatives(R"(\{[^\]{}]*,[^{}]*\})");
  if (RE2::PartialMatch(std::string(text), alternatives)) {
    Misspelt(text, "has braces, which do not expand; write an item for each, or [{] for a brace");
  }
}

void RefuseNegation(std::string_view text) {
  if (text.starts_with('!')) {
    Misspelt(text, "starts with !, which does not negate; list what you mean, or write ? for a !");
  }
}

void RefuseShellSyntax(const std::string& path) {
  static const RE2 variable(R"(/\$(\{\w+\}|\(.+\)|[A-Z][A-Z_]+(/|$)))");
  if (RE2::PartialMatch(path, variable)) {
    Misspelt(path,
             "has a variable, and only a leading $HOME expands; write it out, or [$] for a $");
  }
  if (path.find("\\ ") != std::string::npos) {
    Misspelt(path, "has a space escaped as for a shell; remove the backslash");
  }
}

}  // namespace

std::string SpellName(std::string_view text) {
  if (Trim(text).empty()) throw UserError("this is empty; remove it or fill it in");
  return std::string(Trim(text));
}

std::string SpellPath(std::string_view text) {
  constexpr std::string_view kSocketScheme = "unix://";  // As in DOCKER_HOST.
  if (text.starts_with("unix:///")) text.remove_prefix(kSocketScheme.size());
  const std::string written = ExpandHome(SpellName(text), "~");
  if (written.starts_with('$') || written.starts_with('%')) {
    Misspelt(text, "starts with a variable, and only $HOME expands; write the path out");
  }
  if (written.starts_with("~\\") || written.find(":\\") == 1) {
    Misspelt(text, "is a Windows path; write it with forward slashes, as in /mnt/c/Users");
  }
  if (written.starts_with('~') && !Contains("~", written)) {
    Misspelt(text, "names another user's home; write the path out, or ~/ for your own");
  }
  if (RE2::PartialMatch(written, R"(, *~/|, +/)")) {
    Misspelt(text, "looks like several paths; write one `- path` a line");
  }
  if (written.find("://") != std::string::npos) Misspelt(text, "is a URL; write a path");
  RefuseNegation(written);
  RefuseShellSyntax(written);
  std::string path;
  bool first = true;
  for (const std::string_view part : Split(written, '/')) {
    if (std::exchange(first, false)) {
      path = part;
    } else if (!part.empty() && part != ".") {
      path.append("/").append(part);
    }
  }
  return path.empty() ? "/" : path;
}

std::string SpellHomeOrAbsolutePath(std::string_view text) {
  if (Trim(text).empty()) return "";
  std::string path = SpellPath(text);
  if (path[0] != '/' && path[0] != '~') Misspelt(text, "is relative; start it with / or ~/");
  return path;
}

std::string SpellHost(std::string_view text) {
  text = Trim(text);
  const bool only_a_slash = text.ends_with('/') && text.find('/') == text.size() - 1;
  return ParseHostPattern(text.substr(0, text.size() - (only_a_slash ? 1 : 0))).ToString();
}

std::string SpellGlob(std::string_view text) {
  std::string glob = SpellName(text);
  RefuseBraces(glob);
  RefuseNegation(glob);
  const size_t open = glob.rfind('[');
  if (open != std::string::npos && glob.find(']', open) == std::string::npos &&
      (open == 0 || glob[open - 1] != '\\')) {
    Misspelt(text, "has a [ that is not closed; close it, or write \\[");
  }
  return glob;
}

std::string SpellHostGlob(std::string_view text) {
  std::string glob = ToLower(SpellGlob(text));
  if (glob.ends_with('/') || glob.ends_with('.')) glob.pop_back();
  if (!glob.empty() && glob.find_first_of("/ ,") == std::string::npos) return glob;
  const auto meant = HostOfUrl(glob);
  Misspelt(text, "is not a host; write " + (meant ? meant->host : "one such as *.example.com"));
}

std::string SpellVariable(std::string_view text) {
  std::string name = SpellName(text);
  if (IsWord(name, "_")) return name;
  // What follows a `=` may be a secret, and this message is recorded.
  Misspelt(name.substr(0, name.find('=')),
           "must be the exact name of one variable, such as NPM_TOKEN, without $, * or a value");
}

std::string SpellRegex(std::string_view text) {
  SpellName(text);
  const RE2 pattern(std::string(text), RE2::Quiet);
  if (!pattern.ok()) {
    Misspelt(text, "is not an RE2 pattern (" + pattern.error() + "); escape ( [ * with \\");
  }
  return std::string(text);
}

std::string SpellMethod(std::string_view text) {
  std::string method = SpellName(text);
  if (!IsWord(method, "-")) Misspelt(text, "is not an HTTP method; write one such as GET");
  for (char& c : method) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return method;
}

std::string SpellUrlPath(std::string_view text) {
  std::string path = SpellName(text);
  if (path[0] != '/') Misspelt(text, "is not the path of a URL; start it with /");
  return path;
}

std::string SpellProxy(std::string_view text) {
  std::string url(Trim(text));
  if (url.empty() || ToLower(url) == "none") return "none";
  ParseProxyUrl(url);
  return url;
}

std::string SpellHttpsUrl(std::string_view text) {
  const std::string url = SpellName(text);
  if (!ToLower(url).starts_with("https://") || !HostOfUrl(url) ||
      url.find_first_of(" #") != std::string::npos) {
    Misspelt(text, "is not an HTTPS URL; write one such as https://example.com/agentjail.yaml");
  }
  return "https" + url.substr(5);
}

std::string SpellPermishFlag(std::string_view text) {
  static const std::vector<std::string> flags = {
      "--read-any",  "--write",      "--write-git", "--write-any", "--net",    "--full",
      "--read-path", "--write-path", "--workspace", "--quiet",     "--explain"};
  std::string flag = SpellName(text);
  if (std::ranges::count(flags, flag) > 0) return flag;
  Misspelt(text, "is not a flag of permish; " + Suggest(flag, flags));
}

std::string SpellPublicKey(std::string_view text) {
  if (text.find("PRIVATE KEY") != std::string_view::npos) {
    throw UserError("this is a private key; write what `openssl pkey -in KEY -pubout` prints");
  }
  std::string key(text);
  RE2::GlobalReplace(&key, R"(-----(BEGIN|END) PUBLIC KEY-----|\s)", "");
  if (key.empty() || key.size() % 4 != 0 || !IsWord(key, "+/=")) {
    throw UserError("this is not a public key; write what `openssl pkey -in KEY -pubout` prints");
  }
  return key;
}

}  // namespace agentjail
