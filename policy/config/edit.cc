#include "policy/config/edit.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "policy/config/encoding.h"
#include "policy/config/layer.h"
#include "policy/config/yaml_text.h"

namespace agentjail {
namespace {

using KeyPath = std::span<const std::string_view>;
using Operation = Edit::Operation;

// The index of the list's item that is `edit.value`, however it is spelt; else the list's size.
size_t IndexOfItem(const Value& list, const Edit& edit) {
  const Shape& shape = RequireKey(edit.key).shape.children[0];
  const auto same = [&](const Value& item) {
    return item.kind == Value::Kind::kScalar && Conform(item, shape, "", "").text == edit.value;
  };
  return std::ranges::find_if(list.items, same) - list.items.begin();
}

const Value* Locate(const Value& root, KeyPath path) {
  const Value* at = &root;
  for (size_t i = 0; i < path.size() && at != nullptr; ++i) at = at->Find(path[i]);
  return at;
}

bool SaysSoAlready(const Value* old, const Edit& edit) {
  if (edit.operation == Operation::kSet) {
    return old != nullptr && old->kind == Value::Kind::kScalar && old->text == edit.value;
  }
  const bool listed = old != nullptr && IndexOfItem(*old, edit) < old->items.size();
  return listed == (edit.operation == Operation::kAdd);
}

// What the edited file must read as.
Value Intended(Value root, KeyPath path, const Edit& edit) {
  Value* at = &root;
  for (const std::string_view name : path) {
    at->kind = Value::Kind::kMap;
    const size_t index = std::ranges::find(at->keys, name, &Value::text) - at->keys.begin();
    if (index == at->keys.size()) {
      at->keys.push_back(Scalar(std::string(name)));
      at->items.emplace_back();
    }
    at = &at->items[index];
  }
  if (edit.operation == Operation::kSet) {
    *at = Scalar(edit.value);
  } else if (edit.operation == Operation::kAdd) {
    at->kind = Value::Kind::kList;
    at->items.push_back(Scalar(edit.value));
  } else {
    at->items.erase(at->items.begin() + static_cast<long>(IndexOfItem(*at, edit)));
    if (at->items.empty() && !at->flow) *at = Value();
  }
  return root;
}

// The keys that are still missing, and the value, on one line.
std::string FlowText(KeyPath path, const Edit& edit) {
  if (!path.empty())
    return "{" + std::string(path[0]) + ": " + FlowText(path.subspan(1), edit) + "}";
  return edit.operation == Operation::kSet ? ToYaml(edit.value) : "[" + ToYaml(edit.value) + "]";
}

// The same as whole lines.
std::string BlockText(KeyPath path, const Edit& edit, size_t indent) {
  const std::string margin(indent, ' ');
  if (path.empty()) return margin + "- " + ToYaml(edit.value) + "\n";
  const std::string key = margin + std::string(path[0]) + ":";
  if (path.size() == 1 && edit.operation == Operation::kSet) {
    return key + " " + ToYaml(edit.value) + "\n";
  }
  return key + "\n" + BlockText(path.subspan(1), edit, indent + 2);
}

void EditList(YamlText& text, const Value& key, const Value& list, const Edit& edit) {
  if (edit.operation == Operation::kRemove) {
    const Value& item = list.items[IndexOfItem(list, edit)];
    return list.flow ? text.RemoveFromFlow(item) : text.RemoveFromBlock(item);
  }
  if (list.flow) return text.AppendToFlow(list, ToYaml(edit.value));
  text.InsertAfterBlock(key, BlockText({}, edit, text.IndentBeneath(key)));
}

void EditMap(YamlText& text, const Value& map, KeyPath path, const Edit& edit) {
  const KeyPath rest = path.subspan(1);
  const Value* value = map.Find(path[0]);
  if (value == nullptr) {
    if (map.flow) return text.AppendToFlow(map, std::string(path[0]) + ": " + FlowText(rest, edit));
    return text.InsertAfterBlock(map.keys.back(), BlockText(path, edit, map.keys[0].column - 1));
  }
  const Value& key = map.keys[value - map.items.data()];
  if (value->kind == Value::Kind::kMap && !rest.empty()) return EditMap(text, *value, rest, edit);
  if (value->kind == Value::Kind::kList && rest.empty()) return EditList(text, key, *value, edit);
  if (map.flow || (rest.empty() && edit.operation == Operation::kSet)) {
    return text.ReplaceValue(key, *value, FlowText(rest, edit), map.flow);
  }
  text.ReplaceValue(key, *value, "", false);
  text.InsertAfterBlock(key, BlockText(rest, edit, key.column + 1));
}

bool ReadsAs(const std::string& text, const Value& intended) {
  try {
    return ToYaml(ParseDocument(text, "")) == ToYaml(intended);
  } catch (const UserError&) {
    return false;
  }
}

}  // namespace

std::string ApplyEdit(std::string_view bytes, const Edit& edit, const std::string& name) {
  const DecodedText decoded = Decode(bytes);
  const Value root = ParseDocument(decoded.text, name);
  const std::vector<std::string_view> path = Split(edit.key, '.');
  if (SaysSoAlready(Locate(root, path), edit)) return std::string(bytes);

  const Value* section = root.Find(path[0]);
  if (path.size() > 1 && section != nullptr && section->kind == Value::Kind::kList &&
      !section->items.empty()) {
    Reject(
        name, *section,
        "move this list beneath a `bindings:` key, so that " + edit.key + " can stand beside it");
  }
  YamlText text(decoded.text);
  if (root.kind == Value::Kind::kMap) {
    EditMap(text, root, path, edit);
  } else {
    text.AppendLines(BlockText(path, edit, 0));
  }
  if (!ReadsAs(text.str(), Intended(root, path, edit))) {
    throw UserError(name + ": " + edit.key + " is written in a form that cannot be edited safely," +
                    " such as an alias; nothing was changed, so edit it by hand");
  }
  std::string edited = Encode(text.str(), decoded.encoding);
  // The item may be listed more than once.
  return edit.operation == Operation::kRemove ? ApplyEdit(edited, edit, name) : edited;
}

std::string_view StarterPolicy(bool for_project) {
  if (for_project) {
    return R"(# This project's agentjail policy. What tightens holds at once; what loosens holds
# after each person has run `agentjailctl trust`.

file:
  deny:           # Neither read nor written. Paths start at the project.
  extra_deny:     # Not written.

network:
  extra_hosts:    # Needs trust.
  blocked_hosts:
)";
  }
  return R"(# Your agentjail policy. `agentjailctl policy show` lists every key with its value,
# and `agentjailctl allow` edits this file and keeps your comments.

file:
  read_write:     # Beyond the project and /tmp, such as ~/notes.
  read_only:
  deny:           # Neither read nor written, such as ~/clients.

network:
  extra_hosts:    # Beyond the built-in ones, such as "*.example.com".
  host_ports:     # Ports of this machine's loopback, such as 5432.

credentials:
  git:            # true: git push over HTTPS; the token stays outside.
  ssh_agent:      # true: git over ssh, and signed commits.
)";
}

}  // namespace agentjail
