#include "daemon/control/plan_edits.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/config/encoding.h"
#include "policy/config/layer.h"

namespace agentjail {
namespace {

using enum Edit::Operation;

// An edit changes a word or an item. Keys that hold maps are valid, but beyond it.
const Key& RequireEditableKey(const std::string& name, const EditTarget& target) {
  for (const Key& key : Keys()) {
    const bool named = key.name.find('*') != std::string::npos && GlobMatch(key.name, name);
    const bool nested =
        key.shape.type == Shape::Type::kMap || (key.shape.type == Shape::Type::kList &&
                                                key.shape.children[0].type == Shape::Type::kRecord);
    if (named || (nested && (name == key.name || name.starts_with(key.name + ".")))) {
      throw UserError(name + " cannot be changed by a command; edit " + target.name +
                      ", then run: agentjailctl policy check");
    }
  }
  return RequireKey(name);
}

class EditPlanner {
 public:
  EditPlanner(const v1::PolicyEdit& request, const EditTarget& target, const Policy& policy)
      : request_(request),
        target_(target),
        policy_(policy),
        layer_(ParseLayer(target.bytes, Layer::kUser, target.name)) {}

  std::vector<Edit> Plan() {
    for (const std::string& value : request_.values()) PlanOne(value);
    return std::move(edits_);
  }

 private:
  void PlanOne(const std::string& value) {
    switch (request_.operation()) {
      case v1::PolicyEdit::ADD:
        RemoveStricterEntries(value);
        return ChangeList(kAdd, request_.key(), value);
      case v1::PolicyEdit::REMOVE:
        return ChangeList(kRemove, request_.key(), value);
      case v1::PolicyEdit::SET:
        return Set(RequireEditableKey(request_.key(), target_), value);
      case v1::PolicyEdit::ENABLE_RULE:
        return EnableRules(value);
      case v1::PolicyEdit::DISABLE_RULE:
        return DisableRules(value);
      case v1::PolicyEdit::ALLOW_SERVER:
        ChangeList(kRemove, "mcp.blocked", value);
        return ChangeList(kAdd, "mcp.allowed", value);
      case v1::PolicyEdit::BLOCK_SERVER:
        return ChangeList(kAdd, "mcp.blocked", value);
      default:
        throw UserError("the daemon does not know that edit; run: agentjailctl daemon restart");
    }
  }

  std::string Absolute(const std::string& start, const std::string& path) const {
    return NormalizePath(JoinPath(start, ExpandHome(path, target_.home)));
  }

  // On a tie the stricter rule wins, so a grant must take the place of an entry for the same path.
  void RemoveStricterEntries(const std::string& written) {
    const bool writes = request_.key() == "file.read_write";
    if (!writes && request_.key() != "file.read_only") return;
    const std::string path = Absolute(request_.context().directory(), written);
    for (const std::string key : {"file.deny", "file.extra_deny", "file.read_only"}) {
      const Value* list = layer_.Find(key);
      if (list == nullptr || (!writes && key != "file.deny")) continue;
      for (const Value& item : list->items) {
        if (Absolute(target_.root, item.text) == path) edits_.push_back({kRemove, key, item.text});
      }
    }
  }

  // A path on the command line starts at the current directory; one in a file, at the project.
  std::string Anchor(const std::string& written) const {
    if (written.empty() || (written[0] == '~' && !Contains("~", written))) return written;
    if (written.find("://") != std::string::npos) return written;
    const std::string path = Absolute(request_.context().directory(), written);
    if (!Contains(target_.project, path)) return AbbreviateHome(path, target_.home);
    const std::string inside = path.substr(std::min(path.size(), target_.project.size() + 1));
    return inside.empty() ? "." : inside.find_first_of("~$%!") == 0 ? "./" + inside : inside;
  }

  void ChangeList(Edit::Operation operation, const std::string& name, const std::string& written) {
    const Key& key = RequireEditableKey(name, target_);
    if (key.shape.type != Shape::Type::kList) {
      throw UserError(name + " is not a list; use: agentjailctl policy set " + name + " VALUE");
    }
    const Value given = Scalar(name.starts_with("file.") ? Anchor(written) : written);
    const std::string value = Conform(given, key.shape.children[0], key.name, target_.name).text;
    KeepDefaults(key, operation, value);
    edits_.push_back({operation, key.name, value});
    for (const KeyAlias& alias : KeyAliases()) {
      if (operation == kRemove && alias.key == key.name)
        edits_.push_back({kRemove, alias.name, value});
    }
  }

  // A list in the user's file replaces the built-in one, so a new list starts as a copy of that.
  void KeepDefaults(const Key& key, Edit::Operation operation, const std::string& value) {
    const Value* own = layer_.Find(key.name);
    const bool has_own = own != nullptr && (!own->items.empty() || key.Has(Key::kEmptyCounts));
    if (has_own || !target_.project.empty() ||
        std::ranges::count(edits_, key.name, &Edit::key) > 0) {
      return;
    }
    const Value defaults = ParseDocument(key.fallback, "built-in");
    if (operation == kRemove && std::ranges::count(defaults.items, value, &Value::text) == 0)
      return;
    for (const Value& item : defaults.items) edits_.push_back({kAdd, key.name, item.text});
  }

  void Set(const Key& key, const std::string& written) {
    const bool word = std::ranges::count(key.shape.words, written) > 0;
    if (key.shape.is_collection() && !word) {
      throw UserError(key.name + " holds several items; use: agentjailctl policy add " + key.name +
                      " VALUE");
    }
    const std::string value =
        word ? written : Conform(Scalar(written), key.shape, key.name, target_.name).text;
    const Value document = ParseDocument(Decode(target_.bytes).text, target_.name);
    std::string spelling = key.name;
    for (const KeyAlias& alias : KeyAliases()) {
      const auto parts = Split(alias.name, '.');
      const Value* section = alias.key == key.name ? document.Find(parts[0]) : nullptr;
      if (section != nullptr && section->Find(parts[1]) != nullptr) spelling = alias.name;
    }
    edits_.push_back({kSet, spelling, value});
  }

  void EnableRules(const std::string& name) {
    edits_.push_back({kRemove, "disabled_rules", name});
    for (const RuleInfo& rule : RulesNamed(policy_, name)) {
      edits_.push_back({kRemove, "disabled_rules", rule.id});
      if (IsDisabled(rule, Policy())) edits_.push_back({kAdd, "enabled_rules", rule.id});
    }
  }

  void DisableRules(const std::string& name) {
    const std::vector<RuleInfo> rules = RulesNamed(policy_, name);
    if (std::ranges::all_of(rules, &RuleInfo::locked)) {
      throw UserError(name + " is locked: it protects agentjail itself, and cannot be disabled");
    }
    for (const RuleInfo& rule : rules) {
      if (rule.locked) continue;
      const bool core = rule.pack == "built-in" && !rule.id.starts_with("library/");
      if (core && !request_.force()) {
        throw UserError(rule.id + " is a core rule; to disable it, add --force");
      }
      edits_.push_back({kRemove, "enabled_rules", rule.id});
      if (!IsDisabled(rule, Policy())) edits_.push_back({kAdd, "disabled_rules", rule.id});
    }
  }

  const v1::PolicyEdit& request_;
  const EditTarget& target_;
  const Policy& policy_;
  const PolicyLayer layer_;
  std::vector<Edit> edits_;
};

}  // namespace

std::vector<Edit> PlanEdits(const v1::PolicyEdit& request, const EditTarget& target,
                            const Policy& policy) {
  return EditPlanner(request, target, policy).Plan();
}

std::vector<RuleInfo> RulesNamed(const Policy& policy, const std::string& name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  std::vector<RuleInfo> named;
  std::vector<std::string> known;
  for (const RuleInfo& rule : ListRules(*policy.rules)) {
    const bool short_name = BaseName(rule.id) == dashed || Contains("library/" + dashed, rule.id);
    if (NamesRule(name, rule.id) || Contains(name, rule.id) || short_name) named.push_back(rule);
    known.emplace_back(name.find('/') == name.npos ? BaseName(rule.id) : rule.id);
  }
  if (!named.empty()) return named;
  const std::string advice = Suggest(name, known);
  throw UserError("no rule is named '" + name + "'; " +
                  (advice.ends_with('?') ? advice : "see: agentjailctl policy list"));
}

}  // namespace agentjail
