#include <re2/re2.h>

#include <algorithm>
#include <stdexcept>

#include "base/path.h"
#include "base/text.h"
#include "policy/rules/pack_node.h"
#include "policy/rules/user_pattern.h"

namespace agentjail::rules {
namespace {

constexpr std::string_view kChanges = "write alter move remove remove-tree";
constexpr std::string_view kActions =
    "run eval change use read read-tree write alter move remove remove-tree remove-if-empty "
    "discard "
    "query push force-push delete-branch pipe-download run-download run-decoded send-environment "
    "send-secret kill-all kill-agentjail fork-bomb syntax-error over-limit blocked-command "
    "tool-read tool-search tool-write fetch blocked-fetch mcp mcp-blocked mcp-unlisted "
    "mcp-not-allowed mcp-tool-blocked mcp-tool-ask mcp-tool-not-allowed skill skill-blocked "
    "skill-ask skill-not-allowed";

class PackReader {
 public:
  PackReader(const PackText& pack, bool built_in, Definitions& definitions)
      : pack_(pack), built_in_(built_in), definitions_(definitions) {}

  void Read() {
    const PackNode root = PackNode::Load(pack_, built_in_);
    if (root.is_list()) {
      for (const PackNode& rule : root.Items()) ReadRule(rule);
      return;
    }
    root.AllowKeys("version programs places rules");
    if (const PackNode version = root["version"]; version && version.Text() != "1") {
      version.Fail("this agentjail reads packs of version 1; write that, or upgrade");
    }
    ReadPrograms(root["programs"], built_in_, definitions_.programs);
    for (const auto& [name, place] : root["places"].Entries()) ReadPlace(name, place);
    for (const PackNode& rule : root["rules"].Items()) ReadRule(rule);
  }

 private:
  static Place::Tree ReadTree(const PackNode& node, std::string_view path) {
    Place::Tree tree{.anchor = Place::Anchor::kRoot};
    if (path.starts_with("~/")) {
      tree.anchor = Place::Anchor::kHome;
    } else if (path.starts_with("./")) {
      tree.anchor = Place::Anchor::kProject;
    } else if (!path.starts_with('/')) {
      node.Fail("start `" + std::string(path) + "` with /, ~/ or ./ (the project)");
    }
    for (const std::string_view component : Split(path.substr(path.find('/')), '/')) {
      if (!component.empty()) tree.components.emplace_back(component);
    }
    return tree;
  }

  void ReadPlace(const PackNode& name, const PackNode& node) {
    node.AllowKeys("paths names except_names except_under");
    std::vector<Place>& places = definitions_.places;
    auto place = std::ranges::find(places, name.Text(), &Place::name);
    if (place == places.end()) {
      if (places.size() == kMaxPlaces) name.Fail("there may be 64 places in all; merge some");
      place = places.insert(place, Place{.name = name.Text()});
    } else if (!built_in_) {
      name.Fail("a place of this name exists; choose another");
    }
    // A user's list holds one path an item, so that it may contain spaces.
    const auto list = [&](const char* key) {
      if (built_in_) return node[key].Words();
      std::vector<std::string> items;
      for (const PackNode& item : node[key].Items()) items.push_back(item.Text());
      return items;
    };
    for (const std::string& path : list("paths")) {
      place->trees.push_back(ReadTree(node["paths"], path));
    }
    place->names = list("names");
    place->except_names = list("except_names");
    place->except_under = list("except_under");
  }

  PlaceSet ReadPlaceSet(const PackNode& node) const {
    if (!node) return 0;
    std::string names;
    for (const Place& place : definitions_.places) names += place.name + " ";
    PlaceSet set = 0;
    for (const std::string& name : node.Words()) {
      node.Choose(name, names);
      const auto place = std::ranges::find(definitions_.places, name, &Place::name);
      set |= PlaceSet{1} << (place - definitions_.places.begin());
    }
    return set;
  }

  Verdict ReadVerdict(const PackNode& node) const {
    // A user's rule can only object, so it has no use for `allow`.
    constexpr Verdict kVerdicts[] = {Verdict::kDeny, Verdict::kAsk, Verdict::kAllow};
    return kVerdicts[node.Choose(node.Text(), built_in_ ? "deny ask allow" : "deny ask")];
  }

  static std::shared_ptr<const RE2> ReadRegex(const PackNode& node) {
    if (!node) return nullptr;
    auto regex = std::make_shared<const RE2>(node.Text(), RE2::Quiet);
    if (!regex->ok()) node.Fail("not an RE2 pattern: " + regex->error());
    return regex;
  }

  std::vector<CommandPattern> ReadCommands(const PackNode& node) const try {
    if (built_in_) return {node.Pattern(node.Text())};
    std::vector<CommandPattern> patterns;
    for (const std::string& reading : ReadingsOfPattern(node.Text())) {
      patterns.push_back(node.Pattern(reading));
    }
    return patterns;
  } catch (const std::invalid_argument& error) {
    node.Fail(error.what());
  }

  Match ReadMatch(const PackNode& node) const {
    if (!node.is_map()) return {.actions = {"run"}, .commands = ReadCommands(node)};
    node.AllowKeys("action command unless in not_in holding subject unless_subject verdict reason");
    Match match{.in = ReadPlaceSet(node["in"]),
                .not_in = ReadPlaceSet(node["not_in"]),
                .holding = ReadPlaceSet(node["holding"]),
                .subject = ReadRegex(node["subject"]),
                .unless_subject = ReadRegex(node["unless_subject"]),
                .reason = node["reason"].Text()};
    if (node["verdict"]) match.verdict = ReadVerdict(node["verdict"]);
    for (const std::string& action : node["action"].Words()) {
      node["action"].Choose(action, kActions);
      for (const auto word : SplitWords(action == "change" ? kChanges : std::string_view(action))) {
        match.actions.emplace_back(word);
      }
    }
    if (match.actions.empty()) {
      if (!node["command"] || (match.in | match.not_in | match.holding) != 0) {
        node.Fail("`action:` is missing; add it, or match on `command:` without a place");
      }
      match.actions = {"run"};
    }
    const Choices unless = node["unless"].Words();
    if (!unless.empty()) node.Required("command");
    for (const PackNode& command : node["command"].Items()) {
      for (CommandPattern& pattern : ReadCommands(command)) {
        if (!unless.empty()) pattern.excluded.push_back(unless);
        match.commands.push_back(std::move(pattern));
      }
    }
    return match;
  }

  static void ReadExamples(const PackNode& list, bool should_match, Rule& rule) {
    for (const PackNode& item : list.Items()) {
      if (!item.is_map()) {
        rule.examples.push_back({"shell", item.Text(), should_match, item.Position()});
        continue;
      }
      item.AllowKeys("shell read write search fetch mcp skill");
      for (const auto& [tool, text] : item.Entries()) {
        rule.examples.push_back({tool.Text(), text.Text(), should_match, item.Position()});
      }
    }
  }

  std::string ReadId(const PackNode& node) const {
    std::string id = node.Text();
    if (!built_in_) {
      const std::string_view file = BaseName(pack_.name);
      const std::string prefix = "custom/" + std::string(file.substr(0, file.rfind('.'))) + "/";
      if (id.starts_with(prefix)) id.erase(0, prefix.size());
      if (!RE2::FullMatch(id, R"([\w.-]+)")) {
        node.Fail("an ID holds letters, digits, `-` and `_`; it becomes " + prefix + "ID");
      }
      id.insert(0, prefix);
    }
    if (std::ranges::any_of(definitions_.rules, [&](auto& rule) { return rule.info.id == id; })) {
      node.Fail("the rule " + id + " exists; choose another ID");
    }
    return id;
  }

  void ReadRule(const PackNode& node) {
    node.AllowKeys(
        std::string("id verdict summary reason in_containers match should_match should_not_match") +
        (built_in_ ? " locked opt_in" : ""));
    Rule rule{.info = {.id = ReadId(node.Required("id")),
                       .verdict = ReadVerdict(node.Required("verdict")),
                       .locked = node["locked"].Flag(),
                       .opt_in = node["opt_in"].Flag(),
                       .summary = node["summary"].Text(),
                       .pack = built_in_ ? kBuiltInPack : pack_.name},
              .reason = node.Required("reason").Text(),
              .in_containers = node["in_containers"].Flag()};
    if (rule.info.summary.empty()) rule.info.summary = rule.reason;
    for (const PackNode& match : node.Required("match").Items()) {
      rule.matches.push_back(ReadMatch(match));
    }
    if (rule.matches.empty()) node["match"].Fail("a rule needs something to match; add a command");
    ReadExamples(node["should_match"], true, rule);
    ReadExamples(node["should_not_match"], false, rule);
    definitions_.rules.push_back(std::move(rule));
  }

  const PackText& pack_;
  bool built_in_;
  Definitions& definitions_;
};

}  // namespace

void ReadPack(const PackText& pack, bool built_in, Definitions& definitions) {
  PackReader(pack, built_in, definitions).Read();
}

}  // namespace agentjail::rules
