#include "policy/agents/explain.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/judge_path.h"
#include "policy/network/host_pattern.h"
#include "policy/network/judge_host.h"
#include "proto/tool.pb.h"

namespace agentjail::agents {
namespace {

constexpr size_t kMaxRefusals = 5;
constexpr size_t kMaxExaminedBytes = 16384;
constexpr size_t kMaxExaminedPaths = 200;

// Only a mount gives the first errors, and only to a write.
constexpr std::string_view kWriteErrors[] = {"read-only file system", "erofs",
                                             "resource busy",         "ebusy",
                                             "could not lock config", "could not write"};
constexpr std::string_view kAccessErrors[] = {"permission denied", "eacces", "not permitted",
                                              "eperm", "accessdenied"};
constexpr std::string_view kWritingWords[] = {"create",  "touch",  "mkdir",  "remove",      "write",
                                              "writing", "unlink", "rename", "cannot move", "tee:"};

bool Mentions(std::string_view text, std::span<const std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.find(phrase) != text.npos; });
}

std::vector<std::string_view> WordsOf(std::string_view text, std::string_view gaps) {
  std::vector<std::string_view> words;
  for (size_t start = text.find_first_not_of(gaps); start != text.npos;) {
    const size_t end = text.find_first_of(gaps, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(gaps, end);
  }
  return words;
}

bool IsLineNumber(std::string_view field) {
  if (field.starts_with(" line")) field.remove_prefix(5);
  return field.size() > 1 && field[0] == ' ' &&
         field.find_first_not_of("0123456789", 1) == field.npos;
}

// What in an error message may be the path: whatever is quoted, else a field between colons, else
// a word. The program's own name comes first, and is not it.
std::vector<std::string_view> PathsIn(std::string_view line) {
  std::vector<std::string_view> paths;
  constexpr std::pair<std::string_view, std::string_view> kQuotes[] = {
      {" '", "'"}, {" \"", "\""}, {"‘", "’"}, {" `", "`"}};
  for (const auto& [open, close] : kQuotes) {
    for (size_t start = line.find(open); start != line.npos;) {
      start += open.size();
      const size_t end = line.find(close, start);
      if (end != line.npos && end > start) paths.push_back(line.substr(start, end - start));
      start = line.find(open, end);
    }
  }
  if (!paths.empty()) return paths;
  std::vector<std::string_view> fields = WordsOf(line, ":");
  if (!fields.empty() && fields[0] == "Output") fields.erase(fields.begin());  // Gemini CLI's.
  if (fields.size() > 2) {
    // Whatever a log puts before it, a shell's name ends at its line number.
    const auto number = std::find_if(fields.begin(), fields.end() - 1, IsLineNumber);
    fields.erase(fields.begin(), (number < fields.end() - 2 ? number : fields.begin()) + 1);
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::string_view field = Trim(fields[i]);
    const bool is_last = i + 1 == fields.size();
    if (!is_last && !field.empty() && (field.starts_with('/') || field.find(' ') == field.npos)) {
      paths.push_back(field);
      continue;
    }
    for (const std::string_view word : WordsOf(field, " \t(),")) {
      if (word.find('/') != word.npos) paths.push_back(word);
    }
  }
  return paths;
}

class Finder {
 public:
  Finder(const Spec& spec, const Host& host, const v1::ExplainRequest& request)
      : spec_(spec),
        host_(host),
        call_(request.call()),
        command_(std::string_view(call_.command()).substr(0, kMaxExaminedBytes)),
        output_(std::string_view(request.output()).substr(0, kMaxExaminedBytes)),
        directory_(JoinPath(spec.directory, call_.directory())) {
    const std::vector<std::string_view> words = WordsOf(command_, " \t\n;&\"'");
    if (words.size() > 1 && words[0] == "cd") directory_ = Absolute(words[1]);
  }

  void FindPaths() {
    const Access wanted = call_.kind() == v1::ToolCall::WRITE ? Access::kWrite : Access::kRead;
    for (const std::string& path : call_.paths()) CheckPath(path, wanted);
    if (!refusals_.empty()) return;

    std::string_view previous;
    for (const std::string_view line : Split(output_, '\n')) {
      const std::string lower = ToLower(line);
      const bool is_write_error = Mentions(lower, kWriteErrors);
      if (is_write_error || Mentions(lower, kAccessErrors)) {
        std::vector<std::string_view> paths = PathsIn(line);
        if (paths.empty()) paths = PathsIn(previous);
        for (const std::string_view path : paths) {
          CheckMentionedPath(path, is_write_error, Mentions(lower, kWritingWords));
        }
      }
      if (lower.find("no such file") != lower.npos) {
        for (const std::string_view path : PathsIn(line)) CheckMissingPath(path);
      }
      previous = line;
    }
  }

  // The agent's own refused look-ups are recorded too, so a host must be tied to this call.
  void FindHosts(std::span<const RefusedHost> refused_hosts) {
    std::string text = ToLower(command_) + " " + ToLower(output_);
    for (const std::string& url : call_.urls()) text += " " + ToLower(url);
    const std::vector<std::string_view> words = WordsOf(text, " \t\r\n/:@'\"`()[]<>,;=?#");
    const size_t before = refusals_.size();
    for (const RefusedHost& refused : refused_hosts) {
      const auto target = ParseHostPort(refused.target);
      if (target && std::ranges::count(words, target->host) > 0) AddHost(*target, refused);
    }
    if (refusals_.size() > before) return;
    for (const RefusedHost& refused : refused_hosts) {
      const auto target = ParseHostPort(refused.target);
      if (target && refused.during_call) AddHost(*target, refused);
    }
  }

  std::vector<Refusal> Take() { return std::move(refusals_); }

 private:
  std::string Absolute(std::string_view path) const {
    return JoinPath(directory_, ExpandHome(path, spec_.home));
  }

  bool IsRedirectedTo(std::string_view path) const {
    const std::vector<std::string_view> pieces = Split(command_, '>');
    return std::any_of(pieces.begin() + 1, pieces.end(), [&](std::string_view piece) {
      const auto words = WordsOf(piece.substr(0, 1024), " \t\n;&|\"'");
      return !words.empty() && BaseName(words[0]) == BaseName(path);
    });
  }

  // "Permission denied" for a path that the sandbox lets be read is the file's own doing.
  void CheckMentionedPath(std::string_view path, bool is_write_error, bool sounds_like_write) {
    if (++examined_ > kMaxExaminedPaths) return;
    if (!is_write_error && JudgePath(spec_, host_, Absolute(path), Access::kRead).allowed) return;
    const bool writes = is_write_error || sounds_like_write || IsRedirectedTo(path);
    CheckPath(path, writes ? Access::kWrite : Access::kRead);
  }

  // What no rule covers is not mounted, and so seems not to exist.
  void CheckMissingPath(std::string_view path) {
    if (!path.starts_with('/') || ++examined_ > kMaxExaminedPaths) return;
    const PathVerdict verdict = JudgePath(spec_, host_, path, Access::kRead);
    if (verdict.rule.path_class == PathClass::kOutside &&
        host_.Stat(verdict.path).kind != NodeKind::kAbsent) {
      CheckPath(path, Access::kRead);
    }
  }

  std::string AdviceFor(const PathVerdict& verdict) const {
    const bool is_git_config =
        verdict.rule.path_class == PathClass::kTrigger && BaseName(verdict.path) == "config";
    if (!is_git_config || command_.find("push") == command_.npos) return "";
    return "This does not stop a push: unless git reported another error, the push landed, and "
           "only the upstream was not recorded. Name the remote and the branch when you push or "
           "pull.";
  }

  void CheckPath(std::string_view path, Access wanted) {
    if (++examined_ > kMaxExaminedPaths) return;
    const PathVerdict verdict = JudgePath(spec_, host_, Absolute(path), wanted);
    if (verdict.allowed) return;
    Add({"file", verdict.path, std::string(RuleId(verdict.rule)), verdict.reason, verdict.remedy,
         AdviceFor(verdict)});
  }

  void AddHost(const HostPort& target, const RefusedHost& refused) {
    const HostVerdict verdict = JudgeHost(spec_, target.host, target.port);
    if (!verdict.allowed) {
      Add({"net", refused.target, verdict.rule, verdict.reason, verdict.remedy});
    } else if (refused.during_call) {
      // Refused for what the name resolved to, or for the request itself.
      Add({"net", refused.target, refused.rule, refused.reason, ""});
    }
  }

  void Add(Refusal refusal) {
    if (refusals_.size() < kMaxRefusals &&
        std::ranges::count(refusals_, refusal.subject, &Refusal::subject) == 0) {
      refusals_.push_back(std::move(refusal));
    }
  }

  const Spec& spec_;
  const Host& host_;
  const v1::ToolCall& call_;
  std::string_view command_;
  std::string_view output_;
  std::string directory_;
  size_t examined_ = 0;
  std::vector<Refusal> refusals_;
};

}  // namespace

std::vector<Refusal> FindRefusals(const Spec& spec, const Host& host,
                                  const v1::ExplainRequest& request,
                                  std::span<const RefusedHost> refused_hosts) {
  if (spec.tier == Tier::kNone) return {};
  Finder finder(spec, host, request);
  finder.FindPaths();
  finder.FindHosts(refused_hosts);
  return finder.Take();
}

std::string DescribeRefusals(std::span<const Refusal> refusals) {
  std::string text;
  for (const Refusal& refusal : refusals) {
    text += "agentjail's sandbox refused " + Printable(refusal.subject) + " (rule " + refusal.rule +
            "): " + Printable(refusal.reason) + ".\n";
    if (!refusal.advice.empty()) text += refusal.advice + "\n";
    if (refusal.remedy.empty()) continue;
    text += "If it is needed, ask the user to run this outside the sandbox";
    text += refusal.kind == "file" ? " and then start you again: " : ": ";
    text += Printable(refusal.remedy) + "\n";
  }
  return text.empty() ? text : text + "Do not try to work around the sandbox.";
}

}  // namespace agentjail::agents
