#include <gmock/gmock.h>

#include <algorithm>

#include "policy/shell/interpreter.h"

namespace agentjail::shell {
namespace {

// Writes down what a script does: "[word][word]" for a program, ">path" and "<path" for files.
class Recorder : public World {
 public:
  static std::string Trace(const std::string& text) {
    Recorder recorder;
    Interpreter(recorder, "/h", "/h/p").Run(Parse(text), text.size());
    std::ranges::replace(recorder.trace_, kUnknown, '?');
    std::ranges::replace(recorder.trace_, kUnset, '_');
    return recorder.trace_.empty() ? "" : recorder.trace_.substr(1);
  }

  Value RunProgram(Words words, const Value& input) override {
    trace_ += ' ';
    for (const Value& word : words) trace_ += "[" + word.text + "]";
    if (words[0].text == "show") trace_ += "{" + input.text + "}";
    return words[0].text == "say" ? words[1] : Value::Unknown();
  }
  Value ReadFile(const Value& path) override {
    trace_ += " <" + path.text;
    return Value::Unknown();
  }
  void WriteFile(const Value& path, const Value&, bool) override { trace_ += " >" + path.text; }
  std::optional<Value> Inherited(std::string_view) override { return std::nullopt; }
  void Notice(Hazard hazard, const Value&) override {
    if (hazard == Hazard::kSyntaxError) trace_ += " error";
  }

 private:
  std::string trace_;
};

void ExpectTraces(std::initializer_list<std::pair<const char*, const char*>> rows) {
  for (const auto& [script, trace] : rows) EXPECT_EQ(Recorder::Trace(script), trace) << script;
}

TEST(ShellParser, AcceptsWhatBashAccepts) {
  for (const char* script : {"",
                             "# only a comment",
                             "a &",
                             "a |& b",
                             "! a",
                             "time -p a | b",
                             "f() ( a )",
                             "function f { a; }",
                             "for ((i=0;i<2;i++)) { a; }",
                             "for x; do a; done",
                             "((a<<2))",
                             "((a); (b))",
                             "echo $((1+(2)))",
                             "echo $( (a) )",
                             "case x in (a|b) ;; c) d ;& esac",
                             "x=$(case a in a) b;; esac)",
                             "[[ a =~ ^(b|c d)$ && -f e ]]",
                             "[[ a == !(b) ]]",
                             "a=(1 # c\n 2) b+=(3) c[1]=4",
                             "declare -a x=(1)",
                             "echo } { done",
                             "a 2>&1 {fd}>x &>y",
                             "echo $(cat <<E\n)\nE\n)",
                             "echo $(cat <<E\nx\nE)",
                             "cat <<E",
                             "echo ${x:-{a}}",
                             "echo \"${x:-\"}\"}\"",
                             "coproc n { a; }",
                             "a &&\n\n b",
                             "echo `if`",
                             "echo a\\"}) {
    EXPECT_EQ(Parse(script).error, "") << script;
  }
}

TEST(ShellParser, RefusesWhatBashRefuses) {
  for (const char* script :
       {"'",      "\"",       "`",       "$(",    "${a",       "a |",      "a &&",
        "; a",    "a ;; b",   "a )",     "( )",   "{ a }",     "if a; fi", "while a; do done",
        "a >",    "echo (a)", "ls !(a)", "f() a", "case a in", "[[ ]]",    "done",
        "a & ; b"}) {
    EXPECT_NE(Parse(script).error, "") << script;
  }
}

TEST(ShellInterpreter, ExpandsWords) {
  ExpectTraces({
      {R"(a 'b c'"d"\ e "" $'\x41\n')", "[a][b cd e][][A\n]"},
      {"a ~ ~/x '~' x=~/y --z=~ ~root", "[a][/h][/h/x][~][x=/h/y][--z=~][/root]"},
      {"a x{1,2}{,y} {} {a} '{b,c}' {1..9}", "[a][x1][x1y][x2][x2y][{}][{a}][{b,c}][1][9]"},
      {"v='1  2'; a $v \"$v\" x$v", "[a][1][2][1  2][x1][2]"},
      {"v=; a $v \"$v\" ${v:-d} ${v-d} ${v:+d}", "[a][][d]"},
      {"v=/a/b.c; a ${v%/*} ${v##*/} ${v/b/x}", "[a][/a][b.c][/a/x.c]"},
      {"v=(1 '2 3'); v+=(4); a \"${v[@]}\" ${v[2]} $v", "[a][1][2 3][4][4][1]"},
      {"a $none/x ${none:?} $$ $((1))", "[a][_/x][?none][?][?]"},
      {"a $(say 'b c') \"`say d`\"", "[say][b c] [say][d] [a][b][c][d]"},
  });
}

TEST(ShellInterpreter, ScopesVariablesFunctionsAndTheDirectory) {
  ExpectTraces({
      {"cd x; a $PWD; cd; a $PWD; cd -; a $PWD", "[a][/h/p/x] [a][/h] [a][/h/p/x]"},
      {"(cd /); cd / | b; cd / & a $PWD", "[b] [a][/h/p]"},
      {"pushd /x; a $PWD; popd; a $PWD", "[a][/x] [a][/h/p]"},
      {"v=1; v=2 a $v; a $v", "[a][1] [a][1]"},
      {"f() { a \"$2\" \"$@\"; }; f x y", "[a][y][x][y]"},
      {"unused() { a; }", ""},
      {"(a() { b; }); a", "[a]"},
      {"a() { b; }; command a", "[a]"},
      {"f() { a; f; }; f", "[a]"},
      {"trap 'a $v' EXIT; v=1", "[a][1]"},
  });
}

TEST(ShellInterpreter, VisitsEveryBranchAndTurn) {
  ExpectTraces({
      {"for x in a b; do c $x; done", "[c][a] [c][b]"},
      {"while read k v; do c $v; done <<< $'1 a\\n2 b'", "[c][a] [c][b]"},
      {"if ((1)); then v=1; else v=2; fi; a $v", "[a][2] [a][1] [a][1]"},
      {"if ((1)); then v=1; fi; a $v", "[a][1] [a][1] [a][_]"},
      {"case $(a) in x) b;; *) say '';; esac", "[a] [b] [say][]"},
      {"[[ -n $(a) ]]; : ${x:-$(b)} $(( $(c) ))", "[a] [b] [c] [:][?][?]"},
      {"v='a b'; eval \"$v c\"", "[a][b][c]"},
      {"a \"$(say 1 || say 2)\"",
       "[say][1] [say][2] [a][2] [say][1] [say][2] [a][1] [say][1] [say][2] [a][1]"},
      {"a\nb )", "error [a] [b]"},
  });
}

TEST(ShellInterpreter, FollowsRedirections) {
  ExpectTraces({
      {"a <in >out 2>&1 2>>/log", "<in [a] >/h/p/out >/log"},
      {"say x | show", "[say][x] [show]{x}"},
      {"v=1; show <<E\n$v \\$v $(say 2)\nE", "[say][2] [show]{1 $v 2\n}"},
      {"show <<-'E'; b\n\t$(a)\n\tE\nc", "[show]{$(a)\n} [b] [c]"},
      {"show <<E\nx\\\nE\nE\nc", "[show]{xE\n} [c]"},
      {"a <(b)", "[b] >/dev/fd/63 [a][/dev/fd/63]"},
  });
}

}  // namespace
}  // namespace agentjail::shell
