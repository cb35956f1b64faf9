#include <algorithm>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"

namespace agentjail {
namespace {

constexpr char kSshSource[] = "credentials.ssh_agent";
constexpr size_t kMostSshFiles = 256;
constexpr const char* kPublicSshFiles[] = {"config", "known_hosts", "known_hosts2", "*.pub",
                                           "allowed_signers"};

// The files that match the absolute `pattern`, whose last part may be a glob.
std::vector<std::string> SshMatches(const Host& host, const std::string& pattern) {
  std::vector<std::string> matches;
  const std::string directory(ParentOf(pattern));
  for (const DirectoryEntry& entry : host.List(ResolvePath(host, directory).path, 1000)) {
    if (entry.name.starts_with('.') || !GlobMatch(BaseName(pattern), entry.name)) continue;
    matches.push_back(JoinPath(directory, entry.name));
  }
  std::ranges::sort(matches);
  return matches;
}

// Adds to `files` what the ssh configuration `text` makes ssh read, other than keys. Returns the
// text with each glob of an Include written out, since ssh cannot list a hidden directory.
std::string FollowSshConfig(const Spec& spec, const Host& host, std::string_view text,
                            std::vector<std::string>& files) {
  std::vector<std::string> lines;
  for (const std::string_view written : Split(text, '\n')) {
    std::string line(Trim(lines.emplace_back(written)));
    std::ranges::replace_if(
        line, [](char c) { return c == '\t' || c == '=' || c == '"'; }, ' ');
    const std::vector<std::string_view> words = Split(line, ' ');
    const std::string keyword = words.empty() ? "" : ToLower(words[0]);
    if (keyword != "include" && keyword != "userknownhostsfile") continue;
    std::string named;
    for (const std::string_view word : std::span(words).subspan(1)) {
      if (word.starts_with('#')) break;
      if (word.empty()) continue;
      const std::string pattern = JoinPath(spec.home + "/.ssh", ExpandHome(word, spec.home));
      for (const std::string& path : SshMatches(host, NormalizePath(pattern))) {
        named += " \"" + path + "\"";
        if (Contains(spec.home, path)) files.push_back(path);
      }
    }
    if (keyword == "include" && line.find_first_of("*?[") != line.npos) {
      lines.back() = named.empty() ? "" : "Include" + named;
    }
  }
  return Join(lines, "\n");
}

void ShareSshFiles(Spec& spec, const Host& host) {
  std::vector<std::string> files;
  for (const char* name : kPublicSshFiles) {
    std::ranges::move(SshMatches(host, spec.home + "/.ssh/" + name), std::back_inserter(files));
  }
  std::set<std::string> seen;
  for (size_t i = 0; i < files.size() && seen.size() < kMostSshFiles; ++i) {  // It grows.
    PathRule rule{.path = files[i],
                  .access = Access::kRead,
                  .path_class = PathClass::kTrigger,
                  .source = kSshSource};
    if (!seen.insert(rule.path).second) continue;
    const auto text = ReadSettingsFile(host, rule.path);
    if (!text || text->find("PRIVATE KEY") != text->npos) continue;
    if (std::string shown = FollowSshConfig(spec, host, *text, files); shown != *text) {
      rule.backing = Backing::kText;
      rule.content = std::move(shown);
    }
    spec.requested_paths.push_back(std::move(rule));
  }
}

}  // namespace

void ShareSshAgent(Preparation& preparation) {
  Spec& spec = preparation.spec;
  const Host& host = preparation.host;
  if (!spec.policy->credentials.ssh_agent) return;
  const std::string socket(Lookup(spec.launch_environment, "SSH_AUTH_SOCK"));
  if (socket.starts_with('/') && ResolvePath(host, socket).kind == NodeKind::kSocket) {
    spec.requested_paths.push_back({.path = socket,
                                    .access = Access::kRead,
                                    .path_class = PathClass::kPolicy,
                                    .source = kSshSource,
                                    .connect = true});
    // A link on the way may lie in a hidden directory.
    spec.environment["SSH_AUTH_SOCK"] = ResolvePath(host, socket).path;
  } else {
    spec.notices.emplace_back(
        "credentials.ssh_agent is on, but SSH_AUTH_SOCK names no socket; start ssh-agent and run "
        "ssh-add before the launch");
  }
  ShareSshFiles(spec, host);
}

}  // namespace agentjail
