#include "policy/rules/pack_node.h"

namespace agentjail::rules {
namespace {

// Each in the order of its enum.
constexpr std::string_view kRoleNames =
    "flag value text use read read-tree write alter move remove remove-tree discard target mirror "
    "directory form mount code script shell module arguments command contained-command shell-words";
constexpr std::string_view kLanguageNames = "none shell script query";
constexpr std::string_view kOutputNames =
    "unknown nothing input selection operands download environment";

Signature ReadSignature(const PackNode& node) {
  Signature signature{.roles = {}};
  const std::vector<std::string> words = node.Words();
  signature.repeated = words.size();
  for (std::string_view word : words) {
    if (word.ends_with("...")) {
      if (signature.repeated != words.size()) node.Fail("only one operand may repeat");
      signature.repeated = signature.roles.size();
      word.remove_suffix(3);
    }
    signature.roles.push_back(static_cast<Role>(node.Choose(word, kRoleNames)));
  }
  return signature;
}

Program ReadProgram(const PackNode& node, bool built_in) {
  node.AllowKeys(std::string("options operands when default_operand language prints sends "
                             "single_dash plus_options abbreviates") +
                 (built_in ? " model" : ""));
  Program program{.signatures = {},
                  .built_in = built_in,
                  .default_operand = node["default_operand"].Text(),
                  .model = node["model"].Text(),
                  .sends = node["sends"].Flag(),
                  .single_dash = node["single_dash"].Flag(),
                  .plus_options = node["plus_options"].Flag(),
                  .abbreviates = node["abbreviates"].Flag()};
  for (const auto& [role_name, options] : node["options"].Entries()) {
    const auto role = static_cast<Role>(role_name.Choose(role_name.Text(), kRoleNames));
    for (const std::string& option : options.Words()) program.options[option] = role;
  }
  for (const auto& [condition, roles] : node["when"].Entries()) {
    program.signatures.push_back(ReadSignature(roles));
    program.signatures.back().when = condition.Pattern("* " + condition.Text());
  }
  program.signatures.push_back(node["operands"] ? ReadSignature(node["operands"]) : Signature());
  if (const PackNode language = node["language"]) {
    program.language = static_cast<Language>(language.Choose(language.Text(), kLanguageNames));
  }
  if (const PackNode prints = node["prints"]) {
    program.prints = static_cast<Output>(prints.Choose(prints.Text(), kOutputNames));
  }
  return program;
}

// "docker|podman exec" is "docker exec" and "podman exec".
std::vector<std::string> ExpandNames(const PackNode& key) {
  constexpr size_t kMaxNames = 1000;
  std::vector<std::string> names = {""};
  for (const std::string& word : key.Words()) {
    std::vector<std::string> longer;
    for (const std::string& choice : ReadChoices(word)) {
      for (const std::string& name : names) {
        longer.push_back(name.empty() ? choice : name + " " + choice);
      }
      if (longer.size() > kMaxNames) key.Fail("this names over 1000 programs; name fewer");
    }
    names = std::move(longer);
  }
  return names;
}

}  // namespace

void ReadPrograms(const PackNode& node, bool built_in, Programs& programs) {
  for (const auto& [key, value] : node.Entries()) {
    const Program program = ReadProgram(value, built_in);
    for (const std::string& name : ExpandNames(key)) {
      const size_t space = name.rfind(' ');
      if (space != std::string::npos && !programs.contains(name.substr(0, space))) {
        key.Fail("describe `" + name.substr(0, space) + "` before its subcommands");
      }
      const auto root = programs.find(name.substr(0, name.find(' ')));
      if (!built_in && root != programs.end() && root->second.built_in) {
        key.Fail("`" + root->first + "` is already described by agentjail; remove it here");
      }
      if (!programs.emplace(name, program).second) {
        key.Fail("`" + name + "` is already described; remove it here");
      }
    }
  }
}

}  // namespace agentjail::rules
