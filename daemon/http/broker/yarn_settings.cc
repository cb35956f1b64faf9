#include <yaml-cpp/yaml.h>

#include "base/base64.h"
#include "daemon/http/broker/settings_files.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

class YarnSettings {
 public:
  YarnSettings(const Environment& variables, std::vector<Credential>& credentials)
      : variables_(variables), credentials_(credentials) {}

  // `server` is the registry that the enclosing section names.
  YAML::Node Copy(const YAML::Node& node, std::optional<Url> server, int depth = 0) {
    constexpr int kDeepest = 8;  // An alias can make a loop, or a very large tree.
    if (depth > kDeepest || ++nodes_ > 10000) throw YAML::Exception({}, "too large");
    if (node.IsScalar())
      return HoldsSecret(node.Scalar()) ? YAML::Node("") : YAML::Node(node.Scalar());
    YAML::Node copy(node.Type());
    if (node.IsSequence()) {
      for (const YAML::Node& item : node) copy.push_back(Copy(item, server, depth + 1));
    }
    if (!node.IsMap()) return copy;
    if (const auto named = node["npmRegistryServer"]) server = ParseUrl(Expand(named));
    for (const auto& item : node) {
      const std::string key = item.first.Scalar();
      if (key == "npmAuthToken" || key == "npmAuthIdent") {
        if (server) copy[key] = Placeholder(key, Expand(item.second), *server);
      } else if (!item.second.IsScalar() || !IsPrivate(key, item.second.Scalar())) {
        const auto own = ParseUrl(key.starts_with("//") ? "https:" + key : key);
        copy[key] = Copy(item.second, own ? own : server, depth + 1);
      }
    }
    return copy;
  }

 private:
  static bool IsPrivate(const std::string& key, const std::string& value) {
    return key.ends_with("Proxy") || (NamesSecret(key) && !IsHarmlessValue(value));
  }

  std::string Expand(const YAML::Node& value) const {
    return ExpandVariables(value.Scalar(), "${", variables_);
  }

  std::string Placeholder(const std::string& key, std::string secret, const Url& server) {
    if (secret.empty()) return secret;
    if (key == "npmAuthToken") return AddRegistry(server, secret, credentials_);
    if (secret.find(':') == secret.npos) secret = DecodeBase64(secret).value_or(secret);
    const size_t start = secret.find(':') + 1;
    return secret.substr(0, start) + AddRegistry(server, secret.substr(start), credentials_);
  }

  const Environment& variables_;
  std::vector<Credential>& credentials_;
  int nodes_ = 0;
};

}  // namespace

std::string BrokerYarn(const std::string& text, const Environment& variables,
                       std::vector<Credential>& credentials) {
  try {
    const YAML::Node settings = YAML::Load(text);
    if (!settings.IsMap()) return {};
    return YAML::Dump(YarnSettings(variables, credentials).Copy(settings, std::nullopt)) + "\n";
  } catch (const YAML::Exception&) {
    return {};
  }
}

}  // namespace agentjail
