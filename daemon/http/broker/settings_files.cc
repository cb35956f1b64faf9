#include "daemon/http/broker/settings_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/base64.h"
#include "base/percent.h"
#include "base/text.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

std::string_view Unquote(std::string_view value) {
  value = Trim(value);
  if (value.starts_with('"') || value.starts_with('\'')) {
    return value.substr(1, value.find(value[0], 1) - 1);
  }
  return Trim(value.substr(0, value.find(" #")));
}

bool IsComment(std::string_view line) {
  return Trim(line).starts_with('#') || Trim(line).starts_with(';');
}

// Takes the secret out of a URL's login: the password, or the user's name if it stands alone.
std::string BrokerUrl(std::string_view text, const Url& url, std::vector<Credential>& credentials) {
  if (url.userinfo.empty()) return std::string(text);
  std::string_view login = url.userinfo;
  const bool user_only = login.find(':') + 1 == login.size();
  if (user_only) login.remove_suffix(1);
  const size_t start = login.find(':') + 1;  // 0 without one.
  const std::string placeholder = AddRegistry(url, PercentDecode(login.substr(start)), credentials);
  return std::string(url.tls ? "https://" : "http://").append(login.substr(0, start)) +
         placeholder + (user_only ? ":@" : "@") + url.authority + url.target;
}

// The server that a key such as "//host/path/:_authToken" is for.
std::optional<Url> NpmServer(std::string_view key, const std::vector<Url>& registries,
                             const std::optional<Url>& main_registry) {
  if (!key.starts_with("//")) return main_registry;
  auto server = ParseUrl("https:" + std::string(key.substr(0, key.rfind(':'))));
  for (const Url& registry : registries) {
    if (server && registry.authority == server->authority) return registry;
  }
  return server;
}

std::optional<std::string> BrokerNpmValue(std::string_view setting, const std::string& value,
                                          const Url& server, std::vector<Credential>& credentials) {
  if (setting == "_authToken") return AddRegistry(server, value, credentials);
  const auto decoded = DecodeBase64(value);
  if (!decoded) return std::nullopt;
  if (setting == "_password") return EncodeBase64(AddRegistry(server, *decoded, credentials));
  const size_t start = decoded->find(':') + 1;
  return EncodeBase64(decoded->substr(0, start) +
                      AddRegistry(server, decoded->substr(start), credentials));
}

// "section.key" to value, for the plain lines of a TOML file.
std::map<std::string, std::string> TomlValues(std::string_view text) {
  std::map<std::string, std::string> values;
  std::string section;
  for (std::string_view line : Split(text, '\n')) {
    line = Trim(line);
    if (line.starts_with('['))
      section = std::string(Trim(line.substr(1, line.find(']') - 1))) + ".";
    if (IsComment(line) || line.starts_with('[') || line.find('=') == line.npos) continue;
    std::string key = section + std::string(Trim(line.substr(0, line.find('='))));
    std::string_view value = Trim(line.substr(line.find('=') + 1));
    if (value.starts_with('{') && value.find('=') != value.npos) {  // { index = "..." }
      key.append(".").append(Trim(value.substr(1, value.find('=') - 1)));
      value.remove_prefix(value.find('=') + 1);
    }
    std::erase(key, '"');
    values[key] = Unquote(value);
  }
  return values;
}

}  // namespace

std::string AddRegistry(const Url& server, std::string secret,
                        std::vector<Credential>& credentials) {
  const std::string name = FormatHostPort(server.host, server.port);
  credentials.push_back({.origin = Credential::Origin::kRegistry,
                         .name = "your registry login for " + server.host,
                         .placeholder = MakePlaceholder("registry " + name + " " +
                                                        std::to_string(credentials.size())),
                         .login = {.secret = std::move(secret)},
                         .hosts = {{.host = server.host, .port = server.port}},
                         .methods = {"GET", "HEAD"},
                         .plain_http = !server.tls});
  return credentials.back().placeholder;
}

std::string ExpandVariables(std::string_view text, std::string_view opening,
                            const Environment& variables) {
  std::string expanded;
  for (size_t at = text.find(opening); at != text.npos; at = text.find(opening)) {
    const size_t end = text.find('}', at);
    if (end == text.npos) break;
    const std::string_view name = text.substr(0, end).substr(at + opening.size());
    expanded.append(text.substr(0, at))
        .append(Lookup(variables, name.substr(0, name.find_first_of("?:-"))));
    text.remove_prefix(end + 1);
  }
  return expanded.append(text);
}

std::string BrokerUrls(std::string_view text, std::vector<Credential>& credentials,
                       std::vector<Url>& servers) {
  std::vector<std::string> lines;
  for (std::string_view line : Split(text, '\n')) {
    if (IsComment(line)) continue;
    std::string kept;
    for (size_t at = line.find("http"); at != line.npos; at = line.find("http")) {
      const std::string_view word = line.substr(at, line.find_first_of(" \t\r\"',|", at) - at);
      const auto url = ParseUrl(word);
      if (url) servers.push_back(*url);
      kept.append(line.substr(0, at)).append(url ? BrokerUrl(word, *url, credentials) : word);
      line.remove_prefix(at + word.size());
    }
    kept += line;
    std::string rest = kept;
    for (const Credential& credential : credentials) {
      ReplaceEach(rest, ":" + credential.placeholder + "@", "@");
      ReplaceEach(rest, credential.placeholder + "@", "");
    }
    const bool is_setting = kept.find('=') < kept.find("://");
    const bool named = is_setting && NamesSecret(Trim(kept.substr(0, kept.find('='))));
    if (!named && !HoldsSecret(rest)) lines.push_back(std::move(kept));
  }
  return Join(lines, "\n");
}

std::string BrokerNpmrc(std::string_view text, const Environment& variables,
                        std::vector<Credential>& credentials) {
  struct Line {
    std::string_view written;
    std::string key;
    std::string value;
  };
  std::vector<Line> lines;
  std::vector<Url> registries;
  std::optional<Url> main_registry;
  for (const std::string_view line : Split(text, '\n')) {
    const size_t equals = line.find('=');
    if (IsComment(line) || equals == line.npos) continue;
    lines.push_back({Trim(line), ExpandVariables(Unquote(line.substr(0, equals)), "${", variables),
                     ExpandVariables(Unquote(line.substr(equals + 1)), "${", variables)});
    const auto url = ParseUrl(lines.back().value);
    if (url && lines.back().key.ends_with("registry")) registries.push_back(*url);
    if (lines.back().key == "registry") main_registry = url;
  }

  std::string kept;
  for (const auto& [written, key, value] : lines) {
    const std::string_view setting = std::string_view(key).substr(key.rfind(':') + 1);
    const auto url = ParseUrl(value);
    if (setting == "_authToken" || setting == "_auth" || setting == "_password") {
      const auto server = NpmServer(key, registries, main_registry);
      if (!server || value.empty()) continue;
      if (auto shown = BrokerNpmValue(setting, value, *server, credentials)) {
        kept += key + "=" + *shown + "\n";
      }
    } else if (setting.ends_with("registry") && url) {
      kept += key + "=" + BrokerUrl(value, *url, credentials) + "\n";
    } else if (setting.ends_with("proxy") || setting == "key" || setting == "otp") {
      continue;  // The relay uses the proxy.
    } else if ((!NamesSecret(setting) || IsHarmlessValue(value)) && !HoldsSecret(written)) {
      kept.append(written).append("\n");
    }
  }
  return kept;
}

Login NetrcLogin(std::string_view text, std::string_view machine) {
  std::vector<std::string_view> words;
  for (std::string_view line : Split(text, '\n')) {
    for (line = Trim(line); !line.empty() && !line.starts_with('#'); line = Trim(line)) {
      const bool quoted = line.starts_with('"');
      const size_t end = std::min(line.find_first_of(quoted ? "\"" : " \t", 1), line.size());
      words.push_back(line.substr(quoted, end - quoted));
      line.remove_prefix(std::min(end + 1, line.size()));
    }
  }
  Login login;
  bool inside = false;
  for (size_t i = 0; i + 1 < words.size() && words[i] != "default"; i += 2) {
    if (words[i] == "machine" && inside) break;
    if (words[i] == "machine") inside = ToLower(words[i + 1]) == machine;
    if (inside && words[i] == "login") login.user = words[i + 1];
    if (inside && words[i] == "password") login.secret = words[i + 1];
  }
  return login;
}

std::string BrokerNetrc(std::string_view text, const std::vector<Url>& servers,
                        std::vector<Credential>& credentials) {
  std::string kept;
  std::set<std::string> seen;
  for (const Url& server : servers) {
    const Login login = NetrcLogin(text, server.host);
    if (login.secret.empty() || !seen.insert(server.host).second) continue;
    kept += "machine " + server.host + " login agentjail password " +
            AddRegistry(server, login.secret, credentials) + "\n";
    credentials.back().login.user = login.user;  // Which may itself be the token.
  }
  return kept;
}

std::string BrokerCargo(std::string_view text, std::string_view config,
                        std::vector<Credential>& credentials) {
  constexpr std::string_view kSparse = "sparse+";
  const auto settings = TomlValues(config);
  std::string kept;
  for (const auto& [key, token] : TomlValues(text)) {
    if (!key.starts_with("registries.") || !key.ends_with(".token")) continue;
    const std::string table = key.substr(0, key.rfind('.'));
    const auto index = settings.find(table + ".index");
    if (index == settings.end() || !index->second.starts_with(kSparse)) continue;
    if (const auto server = ParseUrl(index->second.substr(kSparse.size()))) {
      kept += "[" + table + "]\ntoken = \"" + AddRegistry(*server, token, credentials) + "\"\n";
    }
  }
  return kept;
}

}  // namespace agentjail
