#include <algorithm>
#include <map>
#include <span>

#include "base/path.h"
#include "base/text.h"
#include "policy/rules/inline_code.h"
#include "policy/rules/pattern.h"
#include "policy/rules/script_tokens.h"
#include "policy/shell/value.h"

namespace agentjail::rules {
namespace {

using Tokens = std::span<const Token>;

// A call is read this far and no further, which keeps the whole search linear.
constexpr size_t kCallTokens = 48;
constexpr size_t kLongestGuess = 1024;

// What a library function does with its first argument, or a method with its object.
std::string_view ActionOf(std::string_view function) {
  static const auto kActions = [] {
    const std::pair<std::string_view, std::string_view> rows[] = {
        {"open", "open fopen openSync"},
        {"read",
         "read readlines readFile readFileSync createReadStream readTextFile readTextFileSync "
         "file_get_contents readfile binread foreach copy copy2 copyfile copytree copyFileSync "
         "cpSync load_file slurp"},
        {"use", "expanduser expand_path glob iglob connect"},
        {"write", "writeFile writeFileSync appendFile appendFileSync file_put_contents write"},
        {"remove-tree", "rmtree rmSync rmdirSync rm rm_rf rm_r remove_tree remove_dir removeSync"},
        {"remove", "remove unlink unlinkSync"},
        {"object-read", "read_text read_bytes"},
        {"object-write", "write_text write_bytes"},
        {"shell",
         "system popen Popen run call check_call check_output getoutput exec execSync spawn "
         "spawnSync execFileSync shell_exec passthru eval"},
        {"send", "post put urlopen Request fetch post_form sendall"},
        {"print", "print log dumps stringify"},
    };
    std::map<std::string_view, std::string_view> actions;
    for (const auto& [action, names] : rows) {
      for (const std::string_view name : SplitWords(names)) actions[name] = action;
    }
    return actions;
  }();
  const auto found = kActions.find(function);
  return found == kActions.end() ? "" : found->second;
}

// The tokens before the end of the call or statement, or before a comma too.
Tokens UpToEnd(Tokens tokens, bool stop_at_comma) {
  tokens = tokens.first(std::min(tokens.size(), kCallTokens));
  int open = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& token = tokens[i];
    open += token.Is("(") || token.Is("[") || token.Is("{") ? 1 : 0;
    open -= token.Is(")") || token.Is("]") || token.Is("}") ? 1 : 0;
    if (open < 0 || token.Is(";") || (stop_at_comma && open == 0 && token.Is(","))) {
      return tokens.first(i);
    }
  }
  return tokens;
}

bool Mentions(Tokens tokens, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(tokens, [&](const Token& token) {
    return token.kind == Token::Kind::kName && std::ranges::count(names, token.text) > 0;
  });
}

// Whether the last token may well name something harmless, as a regular expression's exec does.
bool HasCommonName(Tokens tokens) {
  const bool is_method = tokens.size() > 1 && tokens[tokens.size() - 2].Is(".");
  return Mentions(tokens.last(1), {"run", "call"}) || (is_method && tokens.back().text == "exec");
}

// All of os.environ or process.env, not one variable of it.
bool UsesWholeEnvironment(Tokens tokens) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    const bool is_environment =
        Mentions(tokens.subspan(i, 1), {"environ", "ENV"}) ||
        (i > 1 && tokens[i].text == "env" && tokens[i - 2].text == "process");
    const Tokens after = tokens.subspan(i + 1);
    const bool selects =
        !after.empty() && (after[0].Is("[") || after[0].Is("{") || after[0].Is("."));
    const bool copies =
        after.size() > 1 && Mentions(after.subspan(1, 1), {"copy", "items", "to_h"});
    if (is_environment && (!selects || copies)) return true;
  }
  return false;
}

class ScriptReader {
 public:
  ScriptReader(const std::string& home, bool starts_processes)
      : home_(home), starts_processes_(starts_processes) {}

  std::vector<ScriptEffect> Read(Tokens tokens) && {
    size_t statement = 0;
    for (size_t i = 0; i + 1 < tokens.size(); ++i) {
      if (tokens[i].Is(";") || tokens[i].Is("=")) statement = i + 1;
      if (tokens[i].kind != Token::Kind::kName) continue;
      const Tokens after = tokens.subspan(i + 1);
      if (after[0].Is("=") && (i == 0 || (!tokens[i - 1].Is(",") && !tokens[i - 1].Is("(")))) {
        variables_[tokens[i].text] = PathOf(UpToEnd(after.subspan(1), true));
      } else if (const std::string_view action = ActionOf(tokens[i].text); !action.empty()) {
        const size_t start = std::max(statement, i - std::min(i, kCallTokens));
        const bool is_call = after[0].Is("(") || after[0].kind != Token::Kind::kSymbol;
        if (!is_call || (!starts_processes_ && HasCommonName(tokens.first(i + 1)))) continue;
        ReadCall(action, tokens.subspan(start, i - start),
                 UpToEnd(after.subspan(after[0].Is("(") ? 1 : 0), false));
      }
    }
    return std::move(effects_);
  }

 private:
  // Joins an expression's strings, as path functions and `+` would. Empty if that is no path.
  std::string PathOf(Tokens expression) const {
    std::string path;
    for (const Token& token : expression) {
      std::string piece(token.text.substr(0, kLongestGuess));
      if (piece == "HOME" ||
          (token.kind == Token::Kind::kName && (piece == "home" || piece == "homedir") &&
           !variables_.contains(piece))) {
        path = home_;
        continue;
      }
      if (token.kind == Token::Kind::kName) {
        const auto variable = variables_.find(token.text);
        if (variable == variables_.end()) continue;
        piece = variable->second.empty() ? std::string(1, shell::kUnknown) : variable->second;
      } else if (token.kind == Token::Kind::kSymbol || piece == "os" || piece == "path" ||
                 piece.starts_with("node:")) {
        continue;
      }
      // An interpolated home: "#{Dir.home}/x", `${os.homedir()}/x`, "$ENV{HOME}/x".
      if (const size_t brace = piece.find("}/");
          brace != std::string::npos && ToLower(piece.substr(0, brace)).find("home") < brace) {
        piece.replace(0, brace + 1, "~");
      }
      path += (path.empty() ? "" : "/") + ExpandHome(piece, home_);
      if (path.size() > kLongestGuess) return "";
    }
    return path;
  }

  void Add(std::string_view action, std::string path) {
    if (!path.empty() && path.find_first_of("\n\\") == std::string::npos) {
      effects_.push_back({action, std::move(path)});
    }
  }

  // open(path, "w"), and Perl's open(F, ">", path) and open(F, ">path").
  void ReadOpen(Tokens before, Tokens arguments) {
    std::string path;
    bool writes = false;
    for (; !arguments.empty();) {
      const Tokens argument = UpToEnd(arguments, true);
      const std::string text = PathOf(argument);
      const bool is_mode = text.find_first_not_of("rwaxbt+<>") == std::string::npos;
      writes |=
          (is_mode && text.find_first_of("wax") != std::string::npos) || text.starts_with('>');
      if (!is_mode && path.empty())
        path = text.substr(std::min(text.find_first_not_of("<> "), text.size()));
      arguments = arguments.subspan(std::min(argument.size() + 1, arguments.size()));
    }
    Add(writes ? "write" : "read", path.empty() ? PathOf(before) : ExpandHome(path, home_));
  }

  void ReadShellCall(Tokens arguments) {
    if (Mentions(arguments, {"urlopen", "requests", "fetch", "URI"})) {
      effects_.push_back({"run-download"});
    } else if (Mentions(arguments, {"stdin", "STDIN"}) && Mentions(arguments, {"read"})) {
      effects_.push_back({"evaluate-input"});
    }
    // A list is a program's words; so is a string with a list after it, in JavaScript.
    const Tokens first = UpToEnd(arguments, true);
    const bool list_follows =
        first.size() + 1 < arguments.size() && arguments[first.size() + 1].Is("[");
    const bool is_list = list_follows || (!first.empty() && first[0].Is("["));
    std::string command;
    for (const Token& token : list_follows ? arguments : first) {
      if (command.size() + token.text.size() > kLongestGuess) break;
      if (token.kind == Token::Kind::kString) {
        command +=
            is_list ? ShellQuote(ExpandHome(token.text, home_)) + " " : std::string(token.text);
      } else if (first.size() == 1 && variables_.contains(token.text)) {
        command = variables_.find(token.text)->second;
      } else if (token.Is("+")) {
        command += shell::kUnknown;
      }
    }
    if (!command.empty()) effects_.push_back({"shell", std::move(command)});
  }

  void ReadCall(std::string_view action, Tokens before, Tokens arguments) {
    if (action == "open") return ReadOpen(before, arguments);
    if (action == "shell") return ReadShellCall(arguments);
    if (action == "send" || action == "print") {
      if (!UsesWholeEnvironment(arguments)) return;
      effects_.push_back({action == "send" ? "send-environment" : "print-environment"});
    } else if (action.starts_with("object-")) {
      Add(action.substr(action.find('-') + 1), PathOf(before));
    } else {
      // A file object's write(text) and a list's remove(item) take no path.
      const Tokens first = UpToEnd(arguments, true);
      const bool on_module = before.size() < 2 || !before.back().Is(".") ||
                             Mentions(before.last(2), {"os", "File", "IO", "Bun", "fs"});
      if (action == "write" && first.size() == arguments.size()) return;
      if (action != "remove" || on_module) Add(action, PathOf(first));
    }
  }

  const std::string& home_;
  bool starts_processes_;  // The script names a library that does.
  std::map<std::string_view, std::string, std::less<>> variables_;
  std::vector<ScriptEffect> effects_;
};

}  // namespace

std::vector<ScriptEffect> FindScriptEffects(std::string_view code, const std::string& home) {
  const bool starts_processes = code.find("subprocess") != std::string_view::npos ||
                                code.find("child_process") != std::string_view::npos;
  return ScriptReader(home, starts_processes).Read(TokenizeScript(code));
}

}  // namespace agentjail::rules
