#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "policy/secrets/environment.h"
#include "policy/secrets/redact.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

// Fake tokens are put together here, so that scanners do not take this file for a leak.
std::string Fake(const std::string& prefix, size_t length) {
  return prefix + std::string(length, 'A');
}

TEST(Redact, NamesTheTypeOfAWellKnownToken) {
  const std::pair<std::string, std::string> kTokens[] = {
      {Fake("AKIA", 16), "aws-access-key-id"},
      {Fake("ghp_", 36), "github-token"},
      {Fake("github_pat_", 40), "github-token"},
      {Fake("sk-proj-", 40), "openai-key"},
      {Fake("sk-ant-api03-", 40), "anthropic-key"},
      {Fake("npm_", 36), "npm-token"},
      {Fake("xoxb-", 20), "slack-token"},
      {Fake("AIza", 35), "google-api-key"},
      {Fake("eyJ", 12) + Fake(".eyJ", 12) + Fake(".", 12), "jwt"},
      {"-----BEGIN RSA PRIVATE KEY-----\nAb+/\n-----END RSA PRIVATE KEY-----", "pem-private-key"},
  };
  for (const auto& [token, type] : kTokens) {
    EXPECT_EQ(Redact("echo " + token + " | wc"), "echo [redacted:" + type + "] | wc");
  }
}

TEST(Redact, HidesOnlyTheValue) {
  const std::pair<const char*, const char*> kCases[] = {
      {"DB_PASSWORD=hunter2 make", "DB_PASSWORD=[redacted:generic-credential] make"},
      {"export API_KEY='a b'; ls", "export API_KEY='[redacted:generic-credential]'; ls"},
      {"login --password hunter2 -v", "login --password [redacted:generic-credential] -v"},
      {"GET /a?access_token=abc&b=1", "GET /a?access_token=[redacted:generic-credential]&b=1"},
      {"psql postgres://bo:p@ss@db/x", "psql postgres://bo:[redacted:url-credential]@db/x"},
      {"curl -s -u bo:123abc x", "curl -s -u bo:[redacted:url-credential] x"},
      {"-H 'Authorization: Basic Ym86eA=='", "-H 'Authorization: Basic [redacted:auth-header]'"},
      {"X-Api-Key: abc\r\nA: b", "X-Api-Key: [redacted:generic-credential]\r\nA: b"},
      {"Cookie: a=1; b=2\r\nA: b", "Cookie: [REDACTED]\r\nA: b"},
      {R"({"Pw": "a\"b", "n": "c"})", R"({"Pw": "[redacted]", "n": "c"})"},
      {R"({"password":123456})", R"({"password":"[redacted]"})"},
      {R"({"keys":["a", "b"],"n":"c"})", R"({"keys":["[redacted]", "[redacted]"],"n":"c"})"},
      {R"({"a":"{\"token\":\"b\"}"})", R"({"a":"{\"token\":\"[redacted]\"}"})"},
      {R"({"a":"x\nPASS=b\nc"})", R"({"a":"x\nPASS=[redacted:generic-credential]\nc"})"},
  };
  for (const auto& [text, redacted] : kCases) EXPECT_EQ(Redact(text), redacted);
}

TEST(Redact, LeavesOrdinaryTextAlone) {
  for (const char* text :
       {"git log --author=bo", "TOKEN=$(cat file) make", "docker login --password-stdin x",
        R"({"max_tokens":32000,"a":"TOKEN=","b":1})", "sort --key=2 a", "if token == other:",
        "git clone ssh://git@host:22/a", "task-list-of-everything-to-do-today", "AUTH=true",
        "curl -H \"Authorization: Bearer $TOKEN\"", "ssh --private-key ~/.ssh/id"}) {
    EXPECT_EQ(Redact(text), text);
  }
}

TEST(Redact, IsIdempotentAndKeepsJsonValid) {
  const std::vector<std::string> pieces = {"token",
                                           "PASSWORD",
                                           "--secret ",
                                           "Cookie",
                                           "=",
                                           ":",
                                           " ",
                                           "\"",
                                           "'",
                                           "\\",
                                           "\n",
                                           ",",
                                           "[",
                                           "]",
                                           "{",
                                           "}",
                                           "://",
                                           "@",
                                           "abc",
                                           "1234",
                                           "Authorization: ",
                                           Fake("ghp_", 36),
                                           Fake("pm_", 36),
                                           Fake("AKIA", 16),
                                           "-----BEGIN PRIVATE KEY-----",
                                           "\x01"};
  std::mt19937 random(1);
  const auto text = [&] {
    std::string joined;
    for (size_t count = random() % 8; count > 0; --count)
      joined += pieces[random() % pieces.size()];
    return joined;
  };
  for (int round = 0; round < 5000; ++round) {
    const nlohmann::json inner = {{text(), text()}, {"n" + text(), 12345}};
    const nlohmann::json outer = {{text(), {text(), text(), 1}}, {"b" + text(), inner.dump()}};
    const std::string document = outer.dump(round % 2 == 0 ? -1 : 1);
    const std::string redacted = Redact(document);
    ASSERT_TRUE(nlohmann::json::accept(redacted)) << document << "\n" << redacted;
    ASSERT_EQ(Redact(redacted), redacted) << document;
    const std::string plain = Redact(text() + text());
    ASSERT_EQ(Redact(plain), plain);
  }
}

TEST(IsSecretKey, GoesByPartsOfTheName) {
  for (const char* key : {"X-Api-KEY", "db_pw", "Set-Cookie", "sentryDsn", "passwd"}) {
    EXPECT_TRUE(IsSecretKey(key)) << key;
  }
  for (const char* key : {"command", "path", "model"}) EXPECT_FALSE(IsSecretKey(key)) << key;
}

Spec Launch(const Environment& environment, const Policy& policy = {}) {
  return {.tier = Tier::kFull,
          .launch_environment = environment,
          .policy = std::make_shared<Policy>(policy),
          .environment = environment};
}

TEST(FilterEnvironment, RemovesSecretsAndNamesThem) {
  Spec spec = Launch({{"AWS_ACCESS_KEY_ID", "a"},
                      {"DATABASE_URL", "postgres://bo:pw@db/x"},
                      {"INNOCENT", Fake("ghp_", 36)},
                      {"MYSQL_PWD", "1234"},
                      {"SIGNING_SECRET", "/AbCdEFgh+IJkLmN"},
                      {"STRIPE_KEY", "a"},
                      {"npm_config__authToken", "a"}});
  FilterEnvironment(spec);
  EXPECT_THAT(spec.environment, testing::IsEmpty());
  EXPECT_THAT(spec.notices, ElementsAre(testing::AllOf(HasSubstr("DATABASE_URL, INNOCENT"),
                                                       HasSubstr("secrets.env_passthrough"))));
}

TEST(FilterEnvironment, KeepsLookalikes) {
  Spec spec = Launch({{"GIT_AUTHOR_NAME", "Bo"},
                      {"TOKENIZERS_PARALLELISM", "false"},
                      {"MAX_THINKING_TOKENS", "8000"},
                      {"PWD", "/home/dev/sk-a-project-with-a-long-name"},
                      {"GOOGLE_APPLICATION_CREDENTIALS", "/home/dev/gcp.json"},
                      {"PASSWORD_STORE_DIR", "store"},
                      {"GIT_CONFIG_KEY_0", "user.name"},
                      {"KEYTIMEOUT", "20"},
                      {"GIT_ASKPASS", "helper"},
                      {"DATABASE_URL", "postgres://bo@db/x"}});
  FilterEnvironment(spec);
  EXPECT_EQ(spec.environment, spec.launch_environment);
  EXPECT_THAT(spec.notices, testing::IsEmpty());
}

TEST(FilterEnvironment, KeepsWhatWasAskedFor) {
  Policy policy;
  policy.secrets.env_passthrough = {{"GITHUB_TOKEN"}, {"CORP_ID"}};
  policy.secrets.env_blocklist.push_back({"CORP_*", "managed", Layer::kManaged});
  Spec spec =
      Launch({{"GITHUB_TOKEN", "a"}, {"CORP_ID", "b"}, {"OPENAI_API_KEY", "c"}, {"MY_TOKEN", "d"}},
             policy);
  spec.provider.key_variables = {"OPENAI_API_KEY"};
  spec.environment["MY_TOKEN"] = "placeholder";
  FilterEnvironment(spec);
  EXPECT_THAT(spec.environment,
              ElementsAre(Key("GITHUB_TOKEN"), Key("MY_TOKEN"), Key("OPENAI_API_KEY")));
}

TEST(FilterEnvironment, StripOnLaunchTurnsOffTheBlocklistOnly) {
  Policy policy;
  policy.secrets = {.env_blocklist = {{"CORP_*"}}, .strip_on_launch = false};
  Spec spec = Launch({{"CORP_ID", "a"}, {"MY_TOKEN", "b"}}, policy);
  FilterEnvironment(spec);
  EXPECT_THAT(spec.environment, ElementsAre(Key("CORP_ID")));
}

TEST(FilterEnvironment, DropsSocketsOutOfReachQuietly) {
  Policy policy;
  policy.file.sockets = {{"/tmp/.X11-unix/X1"}};
  Spec spec = Launch({{"SSH_AUTH_SOCK", "/tmp/agent"},
                      {"DBUS_SESSION_BUS_ADDRESS", "unix:path=/run/bus"},
                      {"DISPLAY", ":1.0"}},
                     policy);
  FilterEnvironment(spec);
  EXPECT_THAT(spec.environment, ElementsAre(Key("DISPLAY")));
  EXPECT_THAT(spec.notices, testing::IsEmpty());
}

}  // namespace
}  // namespace agentjail
