#include "daemon/http/broker/sources.h"

#include "base/path.h"

namespace agentjail {

std::optional<std::string> ReadSettingsFile(const Host& host, const std::string& path) {
  if (host.Stat(path).kind == NodeKind::kAbsent) return std::nullopt;
  auto text = host.Read(ResolvePath(host, path).path, size_t{32} << 20);
  if (text && text->starts_with("\xef\xbb\xbf")) text->erase(0, 3);
  return text;
}

std::string ConfigHome(const Spec& spec) {
  const std::string_view set = Lookup(spec.launch_environment, "XDG_CONFIG_HOME");
  return set.starts_with('/') ? std::string(set) : JoinPath(spec.home, ".config");
}

}  // namespace agentjail
