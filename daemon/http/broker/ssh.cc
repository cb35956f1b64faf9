#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "daemon/http/broker/sources.h"

namespace agentjail {
namespace {

constexpr char kSshSource[] = "credentials.ssh_agent";
constexpr size_t kMostSshFiles = 256;
constexpr const char* kPublicSshFiles[] = {"config", "known_hosts", "known_hosts2", "*.pub",
                                           "allowed_signers"};

// Adds the files that match the absolute `pattern`, which may end in a glob.
void AddMatches(const Host& host, const std::string& pattern, std::vector<std::string>& files) {
  const std::string directory(ParentOf(pattern));
  for (const DirectoryEntry& entry : host.List(ResolvePath(host, directory).path, 1000)) {
    const std::string path = JoinPath(directory, entry.name);
    if (files.size() >= kMostSshFiles || !GlobMatch(BaseName(pattern), entry.name)) continue;
    if (std::ranges::find(files, path) == files.end()) files.push_back(path);
  }
}

// Adds the files that the ssh configuration `text` makes ssh read, other than keys.
void AddNamedFiles(const Spec& spec, const Host& host, std::string text,
                   std::vector<std::string>& files) {
  std::ranges::replace_if(
      text, [](char c) { return c == '\t' || c == '=' || c == '"'; }, ' ');
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> words = Split(Trim(line), ' ');
    const std::string keyword = words.empty() ? "" : ToLower(words[0]);
    if (keyword != "include" && keyword != "userknownhostsfile") continue;
    for (const std::string_view word : std::span(words).subspan(1)) {
      const std::string path =
          NormalizePath(JoinPath(spec.home + "/.ssh", ExpandHome(word, spec.home)));
      if (!word.empty() && Contains(spec.home, path)) AddMatches(host, path, files);
    }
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

  std::vector<std::string> files;
  for (const char* name : kPublicSshFiles) AddMatches(host, spec.home + "/.ssh/" + name, files);
  for (size_t i = 0; i < files.size(); ++i) {  // It grows.
    const auto text = ReadSettingsFile(host, files[i]);
    if (!text || text->find("PRIVATE KEY") != text->npos) continue;
    spec.requested_paths.push_back({.path = files[i],
                                    .access = Access::kRead,
                                    .path_class = PathClass::kTrigger,
                                    .source = kSshSource});
    AddNamedFiles(spec, host, *text, files);
  }
}

}  // namespace agentjail
