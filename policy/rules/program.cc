#include "policy/rules/program.h"

#include <algorithm>
#include <optional>

#include "base/path.h"
#include "base/text.h"

namespace agentjail::rules {
namespace {

const Program* FindProgram(const Programs& programs, std::string_view name) {
  const auto found = programs.find(name);
  return found == programs.end() ? nullptr : &found->second;
}

// "/usr/bin/python3.11" is python, and npx's "vercel@latest" is vercel.
std::string_view ProgramName(const Programs& programs, std::string_view word) {
  std::string_view name = BaseName(word);
  name = name.substr(0, name.find('@'));
  if (programs.contains(name)) return name;
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789.") + 1);
  return programs.contains(stem) ? stem : name;
}

class ArgumentParser {
 public:
  ArgumentParser(const Programs& programs, std::span<const shell::Value> words)
      : programs_(programs), words_(words), key_(ProgramName(programs, words[0].text)) {
    static const Program kUnmodelled;
    root_ = FindProgram(programs, key_);
    if (root_ == nullptr) root_ = &kUnmodelled;
    result_ = {.name = key_, .program = root_, .words = words, .abbreviates = root_->abbreviates};
  }

  Arguments Parse() && {
    for (bool options_ended = false; at_ < words_.size(); ++at_) {
      const std::string& word = words_[at_].text;
      const bool dashed = word.starts_with('-') || (root_->plus_options && word.starts_with('+'));
      if (options_ended || !dashed || word.size() == 1) {
        AddOperand();
      } else if (word == "--") {
        options_ended = true;
        result_.options.push_back({.name = "--"});
        after_unknown_ = false;
      } else if (word.starts_with("--") || root_->single_dash || word[0] == '+') {
        AddLongOption(word);
      } else {
        AddShortOptions(word);
      }
    }
    AssignRoles();
    return std::move(result_);
  }

 private:
  std::optional<Role> RoleOf(std::string_view option) const {
    for (const Program* program : {result_.program, root_}) {
      const auto found = program->options.find(option);
      if (found != program->options.end()) return found->second;
    }
    return std::nullopt;
  }

  const Signature& ChooseSignature() const {
    return *std::ranges::find_if(result_.program->signatures,
                                 [&](const auto& one) { return one.when.Matches(result_); });
  }

  void AddOption(std::string name, std::optional<std::string_view> attached) {
    const std::optional<Role> role = RoleOf(name);
    Option option{.name = std::move(name), .role = role.value_or(Role::kFlag)};
    after_unknown_ = !role && !attached;
    if (attached) {
      option.value = {std::string(*attached), words_[at_].origins};
    } else if (option.role != Role::kFlag && at_ + 1 < words_.size()) {
      option.value = words_[++at_];
    }
    option.word = at_;
    if (option.role == Role::kModule) {
      result_.rest = {option.value};
      TakeRest(Role::kCommand, at_ + 1);
    }
    result_.options.push_back(std::move(option));
  }

  void AddLongOption(std::string_view word) {
    if (root_->single_dash && word.starts_with("--")) word.remove_prefix(1);
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) return AddOption(std::string(word), std::nullopt);
    AddOption(std::string(word.substr(0, equals)), word.substr(equals + 1));
  }

  void AddShortOptions(std::string_view word) {
    if (word.size() > 2 && RoleOf(word)) return AddOption(std::string(word), std::nullopt);
    for (size_t i = 1; i < word.size(); ++i) {
      std::string name = {'-', word[i]};
      const bool attached =
          i + 1 < word.size() && RoleOf(name).value_or(Role::kFlag) != Role::kFlag;
      if (attached) return AddOption(std::move(name), word.substr(i + 1));
      AddOption(std::move(name), std::nullopt);
    }
  }

  bool EnterSubcommand(const Operand& operand) {
    if (!may_be_subcommand_) return false;
    std::string key = key_ + " " + operand.value.text;
    const Program* program = FindProgram(programs_, key);
    if (program == nullptr) return false;
    key_ = std::move(key);
    result_.program = program;
    result_.operands.push_back(operand);
    result_.subcommands = result_.operands.size();
    signature_ = nullptr;
    return true;
  }

  void AddOperand() {
    Operand operand{.value = words_[at_], .word = at_, .may_be_value = after_unknown_};
    if (after_unknown_) result_.options.back().value = operand.value;
    after_unknown_ = false;
    if (EnterSubcommand(operand)) return;
    may_be_subcommand_ &= operand.may_be_value;

    if (signature_ == nullptr) signature_ = &ChooseSignature();
    const std::vector<Role>& roles = signature_->roles;
    const size_t index = result_.OwnOperands().size();
    if (index < roles.size() && TakesTheRest(roles[index])) return TakeRest(roles[index], at_);
    result_.operands.push_back(std::move(operand));
    if (index + 1 < roles.size() && roles[index + 1] == Role::kArguments) {
      TakeRest(Role::kArguments, at_ + 1);
    }
  }

  void TakeRest(Role role, size_t first) {
    result_.rest_role = role;
    result_.rest.insert(result_.rest.end(), words_.begin() + first, words_.end());
    at_ = words_.size() - 1;
  }

  void AssignRoles() {
    const Signature& signature = ChooseSignature();
    const std::vector<Role>& roles = signature.roles;
    const std::string& fallback = result_.program->default_operand;
    // Where plain files are read, none means the input instead.
    const bool open_ended =
        signature.repeated < roles.size() && roles[signature.repeated] != Role::kRead;
    if (!fallback.empty() && open_ended && result_.OwnOperands().size() == signature.repeated) {
      result_.operands.push_back({.value = {fallback}});
    }
    const size_t count = result_.OwnOperands().size();
    for (size_t i = 0; i < count; ++i) {
      size_t index = i;
      if (signature.repeated < roles.size() && i >= signature.repeated) {
        index = std::max(signature.repeated, roles.size() - std::min(roles.size(), count - i));
      }
      if (index < roles.size()) result_.operands[result_.subcommands + i].role = roles[index];
    }
  }

  const Programs& programs_;
  std::span<const shell::Value> words_;
  std::string key_;
  const Program* root_;
  const Signature* signature_ = nullptr;
  Arguments result_;
  size_t at_ = 1;
  bool after_unknown_ = false;
  bool may_be_subcommand_ = true;
};

}  // namespace

const Option* Arguments::Find(std::string_view pattern) const {
  const size_t equals = pattern.find('=');
  const std::string_view wanted = pattern.substr(0, equals);
  for (const Option& option : options) {
    const bool abbreviated = abbreviates && option.name.size() > 3 &&
                             wanted.starts_with(option.name) &&
                             !program->options.contains(option.name);
    if (!abbreviated && !GlobMatch(wanted, option.name)) continue;
    const std::string& value = option.value.text;
    if (equals == std::string_view::npos
            ? value != "false" && value != "none"  // As in --dry-run=none.
            : GlobMatch(pattern.substr(equals + 1), ToLower(value))) {
      return &option;
    }
  }
  return nullptr;
}

Arguments ParseArguments(const Programs& programs, std::span<const shell::Value> words) {
  return ArgumentParser(programs, words).Parse();
}

}  // namespace agentjail::rules
