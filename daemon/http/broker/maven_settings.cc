#include <map>

#include "base/text.h"
#include "daemon/http/broker/settings_files.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

// The text between <name> and </name>, for each such element.
std::vector<std::string_view> Elements(std::string_view xml, const std::string& name) {
  std::vector<std::string_view> found;
  const std::string opening = "<" + name + ">";
  for (size_t at = xml.find(opening); at != xml.npos; at = xml.find(opening)) {
    xml.remove_prefix(at + opening.size());
    found.push_back(xml.substr(0, xml.find("</" + name + ">")));
    xml.remove_prefix(found.back().size());
  }
  return found;
}

std::string_view Element(std::string_view xml, const std::string& name) {
  const auto found = Elements(xml, name);
  return found.empty() ? "" : Trim(found[0]);
}

std::string WithoutSpans(std::string_view text, std::string_view opening,
                         std::string_view closing) {
  std::string kept;
  for (size_t at = text.find(opening); at != text.npos; at = text.find(opening)) {
    kept += text.substr(0, at);
    const size_t end = text.find(closing, at);
    text.remove_prefix(end == text.npos ? text.size() : end + closing.size());
  }
  return kept.append(text);
}

std::string XmlText(std::string_view text, const Environment& variables) {
  if (text.starts_with("<![CDATA[") && text.ends_with("]]>")) {
    return std::string(text.substr(9, text.size() - 12));
  }
  std::string plain(text);
  for (const auto& [entity, character] :
       {std::pair("&lt;", "<"), {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}}) {
    ReplaceEach(plain, entity, character);
  }
  return ExpandVariables(plain, "${env.", variables);
}

// Empties each element whose name or text says that it is a secret, such as a property.
std::string WithoutSecretElements(std::string_view xml) {
  std::string kept;
  for (size_t open = xml.find('<'); open != xml.npos; open = xml.find('<')) {
    const size_t close = xml.find('>', open);
    if (close == xml.npos) break;
    const std::string_view name = xml.substr(open + 1, close - open - 1);
    kept += xml.substr(0, close + 1);
    xml.remove_prefix(close + 1);
    const std::string_view text = xml.substr(0, xml.find('<'));
    if (!name.starts_with('/') && (NamesSecret(name) || HoldsSecret(text))) {
      xml.remove_prefix(std::min(xml.find("</"), xml.size()));
    }
  }
  return kept.append(xml);
}

}  // namespace

std::string BrokerMaven(std::string_view text, const Environment& variables,
                        std::vector<Credential>& credentials) {
  const std::string xml = WithoutSpans(text, "<!--", "-->");
  std::map<std::string_view, Url> places;
  for (const char* kind : {"repository", "pluginRepository", "mirror"}) {
    for (const std::string_view place : Elements(xml, kind)) {
      if (auto url = ParseUrl(XmlText(Element(place, "url"), variables))) {
        places[Element(place, "id")] = *url;
      }
    }
  }
  std::string servers;
  for (const std::string_view server : Elements(xml, "server")) {
    const auto place = places.find(Element(server, "id"));
    const std::string password = XmlText(Element(server, "password"), variables);
    // Braces mark a password that only Maven's master password can decrypt.
    if (place == places.end() || password.empty() || password.starts_with('{')) continue;
    servers += "<server><id>" + std::string(place->first) + "</id><username>agentjail</username>" +
               "<password>" + AddRegistry(place->second, password, credentials) +
               "</password></server>";
    credentials.back().login.user = XmlText(Element(server, "username"), variables);
  }
  std::string kept = WithoutSecretElements(
      WithoutSpans(WithoutSpans(xml, "<servers", "</servers>"), "<proxies>", "</proxies>"));
  const size_t end = kept.rfind("</settings>");
  if (end == kept.npos) return "<settings/>\n";
  return kept.insert(end, "<servers>" + servers + "</servers>\n");
}

}  // namespace agentjail
