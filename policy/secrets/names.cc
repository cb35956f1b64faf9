#include "policy/secrets/names.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/text.h"

namespace agentjail {
namespace {

using Words = std::span<const std::string_view>;

// These count at the end of a word too, as in PGPASSWORD.
constexpr std::string_view kSecretEndings[] = {
    "secret", "secrets",   "token",     "password",   "passwd",     "passphrase",
    "apikey", "accesskey", "secretkey", "privatekey", "credential", "credentials"};

// These count as the last word only: STRIPE_KEY, but not KEY_TIMEOUT.
constexpr std::string_view kSecretLastWords[] = {"key",  "pass",   "pw",        "pwd",
                                                 "pat",  "cred",   "creds",     "dsn",
                                                 "auth", "cookie", "signature", "jwt"};

// Before "key", these make it a secret wherever it stands: API_KEY_2.
constexpr std::string_view kKeyKinds[] = {"api",    "access",     "private", "master",
                                          "deploy", "encryption", "license", "signing"};

// Before "key", these make it none.
constexpr std::string_view kPlainKeyKinds[] = {"public",    "pub", "sort",       "cache",
                                               "partition", "hot", "config",     "primary",
                                               "foreign",   "gpg", "publishable"};

// A name that ends in one of these is about a secret, and does not hold it.
constexpr std::string_view kSettingWords[] = {
    "file",   "path",  "dir",     "directory", "url",    "uri",      "endpoint", "host",
    "port",   "name",  "user",    "username",  "type",   "mode",     "method",   "helper",
    "store",  "stdin", "command", "cmd",       "limit",  "count",    "length",   "size",
    "budget", "ttl",   "timeout", "ms",        "expiry", "provider", "backend",  "enabled"};

constexpr std::string_view kSwitches[] = {"",    "0",  "1",  "true", "false",
                                          "yes", "no", "on", "off",  "null"};

bool IsOneOf(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
bool IsLetter(char c) { return IsUpper(c) || IsLower(c); }

// Removes the first word from `name` and returns it in lower case: "apiKey_2" has two.
std::string TakeWord(std::string_view& name) {
  while (!name.empty() && !IsLetter(name[0])) name.remove_prefix(1);
  size_t end = std::min<size_t>(1, name.size());
  while (end < name.size() && IsLetter(name[end]) &&
         !(IsUpper(name[end]) && IsLower(name[end - 1]))) {
    ++end;
  }
  std::string word = ToLower(name.substr(0, end));
  name.remove_prefix(end);
  return word;
}

// Base64 can start with a slash too, but it is far richer in capitals.
bool IsPath(std::string_view value) {
  if (value.starts_with("~/") || value.starts_with("./") || value.starts_with("../")) return true;
  return value.starts_with('/') && std::ranges::count_if(value, IsUpper) * 5 < std::ssize(value);
}

}  // namespace

bool NamesSecret(std::string_view name) {
  bool secret = false;
  std::string previous;
  std::string last;
  for (std::string word; !(word = TakeWord(name)).empty();) {
    secret |= std::ranges::any_of(kSecretEndings, [&](auto end) { return word.ends_with(end); });
    secret |= word == "key" && IsOneOf(last, kKeyKinds);
    previous = std::exchange(last, std::move(word));
  }
  if (IsOneOf(last, kSettingWords)) return false;
  if (secret) return true;
  if (last == "key") return !previous.empty() && !IsOneOf(previous, kPlainKeyKinds);
  if (last == "pwd") return !previous.empty();
  return IsOneOf(last, kSecretLastWords);
}

bool IsHarmlessValue(std::string_view value) {
  return IsPath(value) || (value.size() <= 5 && IsOneOf(ToLower(value), kSwitches));
}

}  // namespace agentjail
