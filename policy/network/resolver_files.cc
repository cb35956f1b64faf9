#include "policy/network/resolver_files.h"

#include <algorithm>

#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "policy/network/name_table.h"

namespace agentjail {
namespace {

constexpr size_t kMaxNameServiceFile = 65536;

std::string HostsText(std::string_view machine_name) {
  std::string text = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";
  const std::vector<std::string> names = MachineNames(machine_name);
  return names.empty() ? text : text + "127.0.0.1 " + Join(names, " ") + "\n";
}

// An answer may wait for the user's npm to name its registry, hence the long timeout.
std::string ResolverText() {
  return std::string("nameserver ") + kRelayAddress + "\nsearch .\noptions timeout:15 attempts:2\n";
}

// Users and groups still come from wherever the host gets them. Nothing if no change is needed.
std::optional<std::string> NameServiceText(std::string_view original) {
  std::string text;
  std::string sources;
  for (const std::string_view line : Split(original, '\n')) {
    const size_t colon = line.find(':');
    if (colon != line.npos && Trim(line.substr(0, colon)) == "hosts") {
      sources += Trim(line.substr(colon + 1));
    } else {
      text.append(line).append("\n");
    }
  }
  if (sources == "files dns") return std::nullopt;
  return text + "hosts: files dns\n";
}

PathRule ResolverFile(const char* path, std::string content) {
  return {.path = path,
          .access = Access::kRead,
          .path_class = PathClass::kSystem,
          .backing = Backing::kText,
          .content = std::move(content)};
}

}  // namespace

std::vector<std::string> MachineNames(std::string_view machine_name) {
  const auto name = NormalizeHost(machine_name);
  if (!name || *name == "localhost") return {};
  std::vector<std::string> names = {std::string(machine_name)};
  if (const size_t dot = name->find('.'); dot != name->npos) names.push_back(name->substr(0, dot));
  return names;
}

bool IsLoopbackInside(std::string_view host, std::string_view machine_name) {
  if (IsLoopbackHost(host) || host == "ip6-localhost" || host == "ip6-loopback") return true;
  if (host == "0.0.0.0" || host == "::") return true;  // Linux connects these to loopback.
  return std::ranges::any_of(MachineNames(machine_name),
                             [&](const std::string& name) { return NormalizeHost(name) == host; });
}

std::vector<std::string> NamesInHostsFile(std::string text, const Address& address) {
  std::ranges::replace(text, '\t', ' ');
  std::vector<std::string> names;
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> words = Split(Trim(line.substr(0, line.find('#'))), ' ');
    if (words.empty() || Address::Parse(words[0]) != address) continue;
    for (size_t i = 1; i < words.size(); ++i) {
      if (std::optional<std::string> name = NormalizeHost(words[i])) names.push_back(*name);
    }
  }
  return names;
}

std::vector<PathRule> ResolverFiles(const Host& host, std::string_view machine_name) {
  std::vector<PathRule> files;
  // With no resolv.conf, resolvers ask 127.0.0.1, and that is redirected too.
  if (ResolvePath(host, "/etc/resolv.conf").kind == NodeKind::kFile) {
    files.push_back(ResolverFile("/etc/resolv.conf", ResolverText()));
  }
  if (ResolvePath(host, "/etc/hosts").kind == NodeKind::kFile) {
    files.push_back(ResolverFile("/etc/hosts", HostsText(machine_name)));
  }
  const std::string name_service = ResolvePath(host, "/etc/nsswitch.conf").path;
  if (const auto original = host.Read(name_service, kMaxNameServiceFile)) {
    if (auto text = NameServiceText(*original)) {
      files.push_back(ResolverFile("/etc/nsswitch.conf", std::move(*text)));
    }
  }
  return files;
}

}  // namespace agentjail
