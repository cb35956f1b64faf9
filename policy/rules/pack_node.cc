#include "policy/rules/pack_node.h"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace agentjail::rules {
namespace {

// On a stray comma, yaml-cpp finds empty documents at that place until memory runs out.
class StrayCommaFinder : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (mark.pos == std::exchange(latest_, mark.pos)) throw YAML::Exception(mark, "a stray comma");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

 private:
  int latest_ = -1;
};

void RefuseStrayComma(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (StrayCommaFinder finder; parser.HandleNextDocument(finder);) {
  }
}

}  // namespace

PackNode PackNode::Load(const PackText& pack, bool built_in) {
  constexpr size_t kMaxPackBytes = size_t{1} << 20;
  const PackNode start(YAML::Node(), pack.name, YAML::Mark());
  if (pack.name.ends_with(".rego")) {
    start.Fail("Rego is not evaluated; rewrite the rules as a YAML pack (see docs/rules.md)");
  }
  if (pack.text.size() > kMaxPackBytes) start.Fail("a pack may hold 1 MiB; split this one");
  try {
    if (!built_in) RefuseStrayComma(pack.text);
    const std::vector<YAML::Node> documents = YAML::LoadAll(pack.text);
    if (documents.size() > 1 && !documents[1].IsNull()) {
      PackNode(documents[1], pack.name, {}).Fail("a pack is one document; remove the `---`");
    }
    return documents.empty() ? start : PackNode(documents[0], pack.name, {});
  } catch (const YAML::Exception& error) {
    PackNode(YAML::Node(), pack.name, error.mark).Fail("not valid YAML: " + error.msg);
  }
}

PackNode PackNode::operator[](const char* key) const {
  if (!*this) return *this;
  if (!is_map()) Fail(std::string("expected keys, such as `") + key + ":`");
  return {node_[key], *file_, mark_};
}

PackNode PackNode::Required(const char* key) const {
  PackNode value = (*this)[key];
  if (!value) Fail(std::string("`") + key + ":` is missing; add it");
  return value;
}

void PackNode::AllowKeys(std::string_view keys) const {
  for (const auto& [key, value] : Entries()) key.Choose(key.Text(), keys);
}

std::string PackNode::Text() const {
  if (!*this) return "";
  if (!node_.IsScalar()) Fail("expected text; put it in quotes");
  return node_.Scalar();
}

bool PackNode::Flag() const { return *this && Choose(Text(), "false true") == 1; }

std::vector<PackNode> PackNode::Items() const {
  if (!*this) return {};
  if (!node_.IsSequence()) return {*this};
  std::vector<PackNode> items;
  for (const YAML::Node& item : node_) items.push_back({item, *file_, mark_});
  return items;
}

std::vector<std::string> PackNode::Words() const {
  std::vector<std::string> words;
  for (const PackNode& item : Items()) {
    const std::string text = item.Text();
    for (const std::string_view word : SplitWords(text)) words.emplace_back(word);
  }
  return words;
}

std::vector<std::pair<PackNode, PackNode>> PackNode::Entries() const {
  if (!*this) return {};
  if (!is_map()) Fail("expected `key: value` pairs");
  std::vector<std::pair<PackNode, PackNode>> entries;
  std::set<std::string> seen;
  for (const auto& entry : node_) {
    const PackNode key(entry.first, *file_, mark_);
    if (!seen.insert(key.Text()).second) key.Fail("`" + key.Text() + "` appears twice; keep one");
    entries.emplace_back(key, PackNode(entry.second, *file_, key.mark_));
  }
  return entries;
}

size_t PackNode::Choose(std::string_view word, std::string_view choices) const {
  const std::vector<std::string_view> words = SplitWords(choices);
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    const std::vector<std::string> listed(words.begin(), words.end());
    Fail("unknown `" + std::string(word) + "`; write one of: " + Join(listed, ", "));
  }
  return found - words.begin();
}

CommandPattern PackNode::Pattern(std::string_view text) const {
  try {
    return CommandPattern::Read(text);
  } catch (const std::invalid_argument& error) {
    Fail(error.what());
  }
}

std::string PackNode::Position() const {
  return *file_ + ":" + std::to_string(std::max(mark_.line, 0) + 1) + ":" +
         std::to_string(std::max(mark_.column, 0) + 1);
}

void PackNode::Fail(const std::string& problem) const {
  throw UserError(Printable(Position() + ": " + problem));
}

}  // namespace agentjail::rules
