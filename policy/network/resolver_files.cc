#include "policy/network/resolver_files.h"

#include "base/text.h"
#include "policy/network/host_pattern.h"
#include "policy/network/name_table.h"

namespace agentjail {
namespace {

constexpr size_t kMaxNameServiceFile = 65536;

// Programs look up the machine's own name, and stall or fail without it.
std::string HostsText(std::string_view machine_name) {
  std::string text = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";
  const auto name = NormalizeHost(machine_name);
  if (!name || *name == "localhost") return text;
  text += "127.0.0.1 " + std::string(machine_name);
  if (const size_t dot = name->find('.'); dot != name->npos) text += " " + name->substr(0, dot);
  return text + "\n";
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
