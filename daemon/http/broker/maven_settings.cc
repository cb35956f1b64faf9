#include <map>
#include <pugixml.hpp>
#include <sstream>

#include "base/text.h"
#include "daemon/http/broker/settings_files.h"
#include "policy/secrets/names.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

// Maven's own elements nest seven deep; what lies deeper than this is left out.
constexpr int kMaxMavenDepth = 64;

// An element's text may come in pieces, around a comment or a CDATA section.
std::string TextOf(const pugi::xml_node& element) {
  std::string text;
  for (const pugi::xml_node& piece : element.children()) text += piece.value();
  return std::string(Trim(text));
}

// Empties each element and attribute whose name or text says that it is a secret.
void RemoveSecretText(pugi::xml_node element, int depth) {
  if (depth > kMaxMavenDepth || NamesSecret(element.name()) || HoldsSecret(TextOf(element))) {
    element.remove_children();
  }
  for (pugi::xml_attribute attribute : element.attributes()) {
    if (NamesSecret(attribute.name()) || HoldsSecret(attribute.value())) attribute.set_value("");
  }
  for (const pugi::xml_node& child : element.children()) {
    if (child.type() == pugi::node_element) RemoveSecretText(child, depth + 1);
  }
}

}  // namespace

std::string BrokerMaven(std::string_view text, const Environment& variables,
                        std::vector<Credential>& credentials) {
  pugi::xml_document original;
  const bool parsed = original.load_buffer(text.data(), text.size());
  const pugi::xml_node settings = original.child("settings");
  if (!parsed || !settings) return "<settings/>\n";
  const auto field = [&](const pugi::xml_node& parent, const char* name) {
    return ExpandVariables(TextOf(parent.child(name)), "${env.", variables);
  };

  std::map<std::string, Url> places;
  for (const char* path :
       {"profiles/profile/repositories/repository",
        "profiles/profile/pluginRepositories/pluginRepository", "mirrors/mirror"}) {
    for (const pugi::xpath_node& place : settings.select_nodes(path)) {
      if (auto url = ParseUrl(field(place.node(), "url"))) {
        places[TextOf(place.node().child("id"))] = *url;
      }
    }
  }

  pugi::xml_document shown;
  pugi::xml_node kept = shown.append_copy(settings);
  for (const pugi::xpath_node& logins : kept.select_nodes("servers | proxies")) {
    kept.remove_child(logins.node());
  }
  RemoveSecretText(kept, 0);
  pugi::xml_node servers = kept.append_child("servers");
  for (const pugi::xml_node& server : settings.child("servers").children("server")) {
    const auto place = places.find(TextOf(server.child("id")));
    const std::string password = field(server, "password");
    // Braces mark a password that only Maven's master password can decrypt.
    if (place == places.end() || password.empty() || password.starts_with('{')) continue;
    pugi::xml_node login = servers.append_child("server");
    login.append_child("id").text() = place->first.c_str();
    login.append_child("username").text() = "agentjail";
    login.append_child("password").text() =
        AddRegistry(place->second, password, credentials).c_str();
    credentials.back().login.user = field(server, "username");
  }
  std::ostringstream written;
  shown.save(written, "  ");
  return written.str();
}

}  // namespace agentjail
