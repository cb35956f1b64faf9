#include "policy/secrets/redact.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <cctype>
#include <deque>
#include <vector>

#include "base/text.h"
#include "policy/secrets/names.h"

namespace agentjail {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The first group of `pattern` is the secret. None spans a double quote or half an escape.
struct Shape {
  std::string_view type;
  const char* pattern;
};

// The start of a word, also after an escaped line break in JSON.
#define WORD_START R"((?:\b|\\[nrt]))"

constexpr Shape kShapes[] = {
    {"pem-private-key", R"((-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----)"
                        R"((?:[\w+/=:,\s]|\\+[nr/]|-\w)*(?:-----END [A-Z0-9 ]*-----)?))"},
    {"auth-header", R"((?i)authorization: *(?:(?:bearer|basic|token|digest|negotiate) +)"
                    R"(([\w.~+/=:-]+)|([\w.~+/=:-]{10,})))"},
    {"bearer-token", WORD_START R"([Bb]earer +([\w.~+/=-]{16,}))"},
    {"aws-access-key-id", WORD_START R"(((?:AKIA|ASIA)[A-Z0-9]{16})\b)"},
    {"aws-secret", R"((?i)aws_?secret_?(?:access_?)?key *[=:] *'?([a-z0-9/+]{40,}))"},
    {"github-token", R"((gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}))"},
    {"gitlab-token", R"((glpat-[\w-]{20,}))"},
    {"anthropic-key", R"((sk-ant-[\w-]{16,}))"},
    {"openai-key", WORD_START R"((sk-[\w-]{20,}))"},
    {"stripe-key", WORD_START R"(([sr]k_(?:live|test)_[A-Za-z0-9]{16,}))"},
    {"npm-token", R"((npm_[A-Za-z0-9]{30,}))"},
    {"pypi-token", R"((pypi-AgE[\w-]{20,}))"},
    {"huggingface-token", WORD_START R"((hf_[A-Za-z0-9]{30,}))"},
    {"slack-token", R"((xox[abeprs]-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/[\w/]{20,}))"},
    {"google-api-key", R"((AIza[\w-]{30,}|ya29\.[\w-]{20,}))"},
    {"jwt", R"((eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))"},
    {"url-credential", R"(://(?:[^\s/:"'\\\[]*:([^\s/"'\\\[$][^\s/"'\\\[]*)|([\w-]{24,}))@)"},
    {"url-credential", R"(\bcurl (?:[^\n|;]*? )?(?:-u|--user)[ =]?(?:'|\\?")?)"
                       R"([\w.@-]*:([^\s"'\\\[$][^\s"'\\]*))"},
};

#undef WORD_START

// The end of a name that may be a secret's, up to where its value starts.
constexpr char kNamePattern[] =
    R"((?i)(?:secret|key|token|pass|pw|cred|dsn|auth|signature|cookie)[\w.-]*(?:\\*["'])? *[:=] *)"
    R"(|--[\w-]*(?:secret|key|token|pass|cred|auth|cookie)[\w-]* +)";

constexpr std::string_view kKeyParts[] = {"secret",     "key",       "token", "passw",
                                          "passphrase", "pw",        "cred",  "auth",
                                          "dsn",        "signature", "cookie"};

RE2::Options ByteOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  return options;
}

// One pass of `any` tells which of the others are worth running.
struct Patterns {
  Patterns() {
    for (const Shape& shape : kShapes) {
      shapes.emplace_back(shape.pattern, ByteOptions());
      any.Add(shape.pattern, nullptr);
    }
    any.Compile();
  }

  RE2::Set any{ByteOptions(), RE2::UNANCHORED};
  std::deque<RE2> shapes;
  RE2 name{kNamePattern, ByteOptions()};
};

const Patterns& GetPatterns() {
  static const Patterns* const patterns = new Patterns;
  return *patterns;
}

re2::StringPiece Piece(std::string_view text) { return {text.data(), text.size()}; }

// The indexes in kShapes of the shapes that `text` may hold, in order.
std::vector<int> LikelyShapes(std::string_view text) {
  std::vector<int> found;
  RE2::Set::ErrorInfo error{};
  if (!GetPatterns().any.Match(Piece(text), &found, &error) && error.kind != RE2::Set::kNoError) {
    for (int index = 0; index < std::ssize(kShapes); ++index) found.push_back(index);
  }
  std::ranges::sort(found);
  return found;
}

// Builds a copy of a text with some spans, given in order, replaced.
class Rewriter {
 public:
  explicit Rewriter(std::string& text) : text_(text) {}

  void Replace(size_t begin, size_t end, std::string_view marker) {
    if (begin >= end) return;
    copy_.append(text_, copied_, begin - copied_).append(marker);
    copied_ = end;
  }

  // Returns whether the text changed.
  bool Commit() {
    if (copied_ == 0) return false;
    text_ = std::move(copy_.append(text_, copied_));
    return true;
  }

 private:
  std::string& text_;
  std::string copy_;
  size_t copied_ = 0;
};

bool IsEscaped(std::string_view text, size_t at) {
  size_t backslashes = 0;
  while (backslashes < at && text[at - backslashes - 1] == '\\') ++backslashes;
  return backslashes % 2 == 1;
}

bool RedactShape(std::string& text, int index) {
  const RE2& pattern = GetPatterns().shapes[index];
  const std::string marker = "[redacted:" + std::string(kShapes[index].type) + "]";
  Rewriter rewriter(text);
  re2::StringPiece groups[3];
  for (size_t at = 0; pattern.Match(text, at, text.size(), RE2::UNANCHORED, groups, 3);) {
    const re2::StringPiece secret = groups[1].empty() ? groups[2] : groups[1];
    const size_t begin = secret.data() - text.data();
    at = begin + secret.size();
    rewriter.Replace(begin + (IsEscaped(text, begin) ? 1 : 0), at, marker);
  }
  return rewriter.Commit();
}

// A name and the punctuation between it and its value.
struct Label {
  std::string_view name;
  std::string_view quote;  // What closed the name, with any backslashes.
  char separator = ' ';
};

bool IsNameCharacter(unsigned char c) {
  return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
}

// `begin` to `end` matched kNamePattern. The name reaches back no further than `floor`.
Label ReadLabel(std::string_view text, size_t floor, size_t begin, size_t end) {
  size_t name_end = begin;
  while (name_end < end && IsNameCharacter(text[name_end])) ++name_end;
  while (begin > floor && IsNameCharacter(text[begin - 1])) --begin;
  if (IsEscaped(text, begin)) ++begin;
  const std::string_view rest = Trim(text.substr(name_end, end - name_end));
  Label label{.name = text.substr(begin, name_end - begin)};
  if (rest.empty()) return label;
  label.quote = Trim(rest.substr(0, rest.size() - 1));
  label.separator = rest.back();
  return label;
}

// The quote that `text` starts with, with its backslashes if it is JSON inside JSON.
std::string_view OpeningQuote(std::string_view text) {
  const size_t at = text.find_first_not_of('\\');
  if (at == kNowhere || (text[at] != '"' && text[at] != '\'')) return {};
  return at == 0 || at % 2 == 1 ? text.substr(0, at + 1) : std::string_view();
}

// A quoted value ends at its quote, its line's end, or the end of an enclosing JSON string.
size_t QuotedLength(std::string_view text, std::string_view quote) {
  size_t at = 0;
  while (at < text.size() && text[at] != '"' && text[at] != '\n' &&
         !text.substr(at).starts_with(quote)) {
    const bool inner_quote = quote.size() > 1 && text.substr(at).starts_with(R"(\\\")");
    at += inner_quote ? 4 : text[at] == '\\' ? 2 : 1;
  }
  return std::min(at, text.size());
}

bool IsMarker(std::string_view value) {
  return (value.starts_with("[redacted") || value.starts_with("[REDACTED")) &&
         value.find(']') == value.size() - 1;
}

// "$TOKEN" and "$(cat file)" say where a secret is, which the audit should show.
bool IsReference(std::string_view value) {
  if (value.size() < 2 || value[0] != '$') return false;
  const auto in_variable = [](unsigned char c) { return std::islower(c) == 0; };
  return value[1] == '(' || value[1] == '{' || std::ranges::all_of(value, in_variable);
}

// Redacts the values of names that say they are secret.
class NamedValues {
 public:
  explicit NamedValues(std::string& text) : text_(text), rewriter_(text) {}

  bool Redact() {
    const RE2& pattern = GetPatterns().name;
    re2::StringPiece match;
    while (pattern.Match(Piece(text_), at_, text_.size(), RE2::UNANCHORED, &match, 1)) {
      const size_t begin = match.data() - text_.data();
      const Label label = ReadLabel(text_, at_, begin, begin + match.size());
      at_ = begin + match.size();
      if (!label.quote.empty() && label.separator == ':') {
        RedactField(label);
      } else if (NamesSecret(label.name)) {
        RedactSetting(label);
      }
    }
    return rewriter_.Commit();
  }

 private:
  std::string_view Rest() const { return text_.substr(at_); }
  void Skip(std::string_view characters) {
    at_ = std::min(text_.find_first_not_of(characters, at_), text_.size());
  }

  void Hide(size_t length, std::string_view marker) {
    if (!IsMarker(Rest().substr(0, length))) rewriter_.Replace(at_, at_ + length, marker);
    at_ += length;
  }

  // "name": "value", "name": ["value", ...] or "name": 1234.
  void RedactField(const Label& label) {
    if (!IsSecretKey(label.name) || OpeningQuote(label.quote).empty()) return;
    const bool list = Rest().starts_with('[');
    const size_t digits = std::min(Rest().find_first_not_of("0123456789.eE+-"), Rest().size());
    if (digits > 3 && NamesSecret(label.name)) {
      const std::string quote(label.quote);
      return Hide(digits, quote + "[redacted]" + quote);
    }
    if (list) ++at_;
    do {
      Skip(list ? ", \r\n\t" : " \r\n\t");
      if (OpeningQuote(Rest()) != label.quote) return;
      at_ += label.quote.size();
      Hide(QuotedLength(Rest(), label.quote), "[redacted]");
      if (!Rest().starts_with(label.quote)) return;
      at_ += label.quote.size();
    } while (list);
  }

  // NAME=value, name: value or --name value.
  void RedactSetting(const Label& label) {
    const std::string_view quote = OpeningQuote(Rest());
    at_ += quote.size();
    const bool cookie = label.separator == ':' && ToLower(label.name).ends_with("cookie");
    const size_t length = quote.empty()
                              ? Rest().find_first_of(cookie ? "\r\n\"'\\" : " \t\r\n\"'\\&;`")
                              : QuotedLength(Rest(), quote);
    const std::string_view value = Rest().substr(0, length);
    if (IsHarmlessValue(value) || IsReference(value)) return;
    // In {"a": "TOKEN=", "b": 1} the quote closes a string.
    if (quote == "\"" && (Trim(value).empty() || Trim(value).find_first_of(",:]}") == 0)) return;
    if (quote.empty() && (value.find_first_of("=[{(<>:|") == 0 || value.starts_with("--"))) return;
    Hide(value.size(), cookie ? "[REDACTED]" : "[redacted:generic-credential]");
  }

  std::string_view text_;
  Rewriter rewriter_;
  size_t at_ = 0;
};

bool RedactOnce(std::string& text) {
  bool changed = false;
  for (const int index : LikelyShapes(text)) changed |= RedactShape(text, index);
  return NamedValues(text).Redact() || changed;
}

}  // namespace

std::string Redact(std::string_view text) {
  // A marker can bring a neighbouring secret into view, by giving it a word boundary.
  constexpr int kMaxRounds = 8;
  std::string redacted(text);
  for (int round = 0; round < kMaxRounds && RedactOnce(redacted);) ++round;
  return redacted;
}

bool IsSecretKey(std::string_view key) {
  const std::string lower = ToLower(key);
  return std::ranges::any_of(kKeyParts, [&](auto part) { return lower.find(part) != kNowhere; });
}

bool HoldsSecret(std::string_view text) {
  return std::ranges::any_of(LikelyShapes(text), [&](int index) {
    return RE2::PartialMatch(Piece(text), GetPatterns().shapes[index]);
  });
}

}  // namespace agentjail
