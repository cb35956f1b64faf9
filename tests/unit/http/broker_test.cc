#include "daemon/http/broker/broker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/ssl.h>

#include "base/base64.h"
#include "base/error.h"
#include "daemon/audit/audit_sink.h"
#include "daemon/http/broker/settings_files.h"
#include "daemon/http/broker/sources.h"
#include "daemon/http/prepare.h"
#include "daemon/http/tls/authority.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kSecret[] = "a-real-secret-0123456789";

// What the server at `peer` gets for the header.
std::string Sent(const Credentials& credentials, const Peer& peer, Header header,
                 const char* method = "GET", const char* path = "/") {
  Head request{.method = method, .target = path, .headers = {std::move(header)}};
  const Policy policy{.credentials = {.bindings = {{.env_var = "TOKEN"}}}};
  const Swap swap = SwapCredentials(credentials, policy, peer, request);
  return swap.refusal ? "refused: " + swap.refusal->reason : request.headers[0].value;
}

std::string BasicLogin(const std::string& pair) { return "Basic " + EncodeBase64(pair); }

Credential Bound() {
  return {
      .name = "TOKEN", .placeholder = "PH", .login = {.secret = kSecret}, .hosts = {{"a.test"}}};
}

TEST(Broker, SwapsOnlyOnAVerifiedConnectionToTheCredentialsHost) {
  const Header bearer{"Authorization", "Bearer PH"};
  EXPECT_EQ(Sent({Bound()}, {"a.test", 443, true}, bearer), std::string("Bearer ") + kSecret);
  EXPECT_EQ(Sent({Bound()}, {"a.test", 443, true}, {"Authorization", BasicLogin("me:PH")}),
            BasicLogin(std::string("me:") + kSecret));
  EXPECT_EQ(Sent({Bound()}, {"a.test", 80, false}, bearer), "Bearer PH");
  EXPECT_EQ(Sent({Bound()}, {"b.a.test", 443, true}, bearer), "Bearer PH");
  EXPECT_EQ(Sent({Bound()}, {"a.test", 443, true}, {":path", "/PH"}), "/PH");
}

TEST(Broker, KeepsToTheBindingsLimits) {
  const Peer peer{"a.test", 443, true};
  Credential credential = Bound();
  credential.header = "x-key";
  credential.scheme = "Token";
  credential.methods = {"GET"};
  EXPECT_EQ(Sent({credential}, peer, {"X-Key", "PH"}), std::string("Token ") + kSecret);
  EXPECT_EQ(Sent({credential}, peer, {"Authorization", "PH"}), "PH");
  EXPECT_THAT(Sent({credential}, peer, {"X-Key", "PH"}, "PUT"), HasSubstr("is only for GET"));
  credential.login.secret = "two\r\nlines";
  EXPECT_THAT(Sent({credential}, peer, {"X-Key", "PH"}), HasSubstr("control character"));
  credential.name = "TAKEN_BACK";
  EXPECT_THAT(Sent({credential}, peer, {"X-Key", "PH"}), HasSubstr("no longer granted"));
}

TEST(Mask, HidesASecretHoweverItIsSplit) {
  const std::string text = std::string("a-a-") + kSecret + kSecret + " a-real";
  for (size_t step = 1; step <= text.size(); ++step) {
    Mask mask;
    mask.Hide(kSecret);
    std::string seen;
    for (size_t at = 0; at < text.size(); at += step) seen += mask.Pass(text.substr(at, step));
    EXPECT_EQ(seen.append(mask.Drain()), "a-a-" + std::string(48, '*') + " a-real");
  }
}

TEST(Mask, HoldsBackNoWholeEvent) {
  Mask mask;
  mask.Hide(kSecret);
  EXPECT_EQ(mask.Pass("data: a-real\n\n"), "data: a-real\n\n");
}

TEST(SettingsFiles, NpmKeepsItsSettingsAndLosesItsSecrets) {
  Credentials credentials;
  const std::string shown = BrokerNpmrc(
      "@acme:registry = https://npm.test/r/\r\n//npm.test/r/:_authToken=\"${TOKEN}\"\r\n"
      "; //old.test/:_authToken=SECRET-1\n//b.test:8443/:_auth=" +
          EncodeBase64("me:SECRET-2") +
          "\n_authToken=SECRET-3\nhttps-proxy=http://me:SECRET-4@proxy.test\nsave-exact=true\n"
          "always-auth=true\n",
      {{"TOKEN", "SECRET-5"}}, credentials);
  ASSERT_EQ(credentials.size(), 2);
  const std::string& token = credentials[0].placeholder;
  const std::string login = EncodeBase64("me:" + credentials[1].placeholder);
  EXPECT_EQ(shown, "@acme:registry=https://npm.test/r/\n//npm.test/r/:_authToken=" + token +
                       "\n//b.test:8443/:_auth=" + login + "\nsave-exact=true\nalways-auth=true\n");
  const Peer npm{"npm.test", 443, true};
  const Header bearer{"authorization", "Bearer " + token};
  EXPECT_EQ(Sent(credentials, npm, bearer), "Bearer SECRET-5");
  EXPECT_EQ(Sent(credentials, npm, bearer, "POST", "/r/-/npm/v1/security/audits"),
            "Bearer SECRET-5");
  EXPECT_THAT(Sent(credentials, npm, bearer, "PUT", "/r/pkg"), HasSubstr("only for GET, HEAD"));
  EXPECT_EQ(Sent(credentials, {"b.test", 8443, true}, {"authorization", "Basic " + login}),
            BasicLogin("me:SECRET-2"));
}

TEST(SettingsFiles, IndexUrlsAndNetrc) {
  Credentials credentials;
  std::vector<Url> servers;
  const std::string shown = BrokerUrls(
      "[global]\nindex-url = https://me:SECRET%401@a.test/simple\nextra-index-url =\n"
      "  https://SECRET-2@b.test/s\n  https://c.test/s\npassword = SECRET-3\n",
      credentials, servers);
  ASSERT_EQ(credentials.size(), 2);
  EXPECT_EQ(shown, "[global]\nindex-url = https://me:" + credentials[0].placeholder +
                       "@a.test/simple\nextra-index-url =\n  https://" +
                       credentials[1].placeholder + "@b.test/s\n  https://c.test/s\n");
  EXPECT_EQ(credentials[0].login.secret, "SECRET@1");

  const std::string netrc = BrokerNetrc(
      "machine mail.test login a password SECRET-4\nmachine c.test\n login you\n"
      " password \"SECRET 5\"\ndefault login b password SECRET-6\n",
      servers, credentials);
  ASSERT_EQ(credentials.size(), 3);
  EXPECT_EQ(netrc, "machine c.test login agentjail password " + credentials[2].placeholder + "\n");
  EXPECT_EQ(Sent(credentials, {"c.test", 443, true},
                 {"Authorization", BasicLogin("agentjail:" + credentials[2].placeholder)}),
            BasicLogin("you:SECRET 5"));
}

TEST(SettingsFiles, Yarn) {
  Credentials credentials;
  const std::string shown = BrokerYarn(
      "npmAuthToken: SECRET-1\nnpmAlwaysAuth: true\nhttpsProxy: http://proxy.test\nnpmScopes:\n"
      "  acme: {npmAuthToken: '${TOKEN:-}', npmRegistryServer: 'https://a.test'}\n"
      "npmRegistries:\n  //b.test: {npmAuthIdent: 'me:SECRET-2'}\n",
      {{"TOKEN", "SECRET-3"}}, credentials);
  EXPECT_THAT(shown, Not(testing::ContainsRegex("SECRET|proxy")));
  EXPECT_THAT(shown, HasSubstr("npmAlwaysAuth: true"));
  ASSERT_EQ(credentials.size(), 2);
  EXPECT_EQ(Sent(credentials, {"a.test", 443, true}, {"authorization", credentials[0].placeholder}),
            "SECRET-3");
  EXPECT_THAT(shown, HasSubstr("me:" + credentials[1].placeholder));
  EXPECT_EQ(BrokerYarn("a: &loop [*loop]", {}, credentials), "");
}

TEST(SettingsFiles, MavenAndCargo) {
  Credentials credentials;
  const std::string maven = BrokerMaven(
      "<settings><!-- SECRET --><servers><server><id>corp</id><username>me</username>"
      "<password>SECRET&amp;${env.X}</password></server><server><id>other</id>"
      "<password>SECRET</password></server></servers><mirrors><mirror><id>corp</id>"
      "<url>https://m.test/r</url></mirror></mirrors><profiles><profile><properties>"
      "<gpg.passphrase>SECRET</gpg.passphrase></properties></profile></profiles></settings>",
      {{"X", "1"}}, credentials);
  EXPECT_THAT(maven, Not(HasSubstr("SECRET")));
  EXPECT_THAT(maven, HasSubstr("<url>https://m.test/r</url>"));
  const std::string cargo =
      BrokerCargo("[registry]\ntoken = \"SECRET\"\n[registries.corp]\ntoken = \"Bearer SECRET\"\n",
                  "[registries]\ncorp = { index = \"sparse+https://c.test/i/\" }\n", credentials);
  ASSERT_EQ(credentials.size(), 2);
  EXPECT_EQ(credentials[0].login.secret, "SECRET&1");
  EXPECT_EQ(cargo, "[registries.corp]\ntoken = \"" + credentials[1].placeholder + "\"\n");
}

TEST(Authority, TheSameSeedSignsForTheSameCertificate) {
  const std::string der = Authority("seed").CertificateDer();
  const auto* start = reinterpret_cast<const unsigned char*>(der.data());
  const OpenSsl<X509> trusted(d2i_X509(nullptr, &start, static_cast<long>(der.size())));
  const auto verifies = [&](const char* seed) {
    const OpenSsl<SSL> session(SSL_new(MakeTlsContext().get()));
    Authority(seed).Certify(session.get(), "a.test");
    return X509_verify(SSL_get_certificate(session.get()), X509_get0_pubkey(trusted.get())) == 1;
  };
  EXPECT_TRUE(verifies("seed"));
  EXPECT_FALSE(verifies("another sandbox's"));
}

class PrepareHttpTest : public testing::Test, public AuditSink {
 protected:
  void Record(AuditEvent) override {}
  void RecordSoon(AuditEvent) override {}

  void Prepare() {
    spec_.environment = spec_.launch_environment;
    spec_.policy = std::make_shared<Policy>(policy_);
    Preparation preparation{.spec = spec_, .host = host_, .audit = *this, .seed = "seed"};
    PrepareHttp(preparation);
  }

  void LaunchClaude(const std::string& key) {
    spec_.provider = {.base_url_variable = "ANTHROPIC_BASE_URL",
                      .base_url = "https://api.test/v1/",
                      .base_url_is_custom = true,
                      .key_variables = {"ANTHROPIC_API_KEY"}};
    spec_.launch_environment["ANTHROPIC_API_KEY"] = key;
  }

  FakeHost host_;
  Policy policy_;
  Spec spec_{.tier = Tier::kFull, .home = "/home/dev", .project = "/home/dev/shop"};
};

TEST_F(PrepareHttpTest, APlainLaunchGetsNoFilesAndNoCertificates) {
  Prepare();
  EXPECT_TRUE(spec_.requested_paths.empty());
  EXPECT_FALSE(spec_.environment.contains("SSL_CERT_FILE"));
}

TEST_F(PrepareHttpTest, AnAgentGetsTheGatewayAndNoCopyOfItsKey) {
  LaunchClaude(std::string("sk-ant-api03-") + kSecret);
  spec_.launch_environment["SPARE"] = spec_.launch_environment["ANTHROPIC_API_KEY"];
  Prepare();
  EXPECT_THAT(spec_.provider.gateway_url, testing::MatchesRegex("http://127.0.0.1:.*/.{24}/v1"));
  EXPECT_THAT(spec_.environment["ANTHROPIC_API_KEY"],
              testing::StartsWith("sk-ant-api03-agentjail"));
  for (const auto& [name, value] : spec_.environment) EXPECT_THAT(value, Not(HasSubstr(kSecret)));
}

TEST_F(PrepareHttpTest, TheProvidersOwnHostIsInterceptedAndGitKeepsItsOwnTrust) {
  LaunchClaude(kSecret);
  spec_.provider.base_url_is_custom = false;
  Prepare();
  EXPECT_TRUE(spec_.provider.intercepted);
  EXPECT_FALSE(spec_.environment.contains("ANTHROPIC_BASE_URL"));
  EXPECT_TRUE(spec_.environment.contains("SSL_CERT_FILE"));
  EXPECT_FALSE(spec_.environment.contains("GIT_SSL_CAINFO"));
}

TEST_F(PrepareHttpTest, AResumedSandboxKeepsTheGatewayThatItHas) {
  LaunchClaude("");
  spec_.provider.base_url_is_custom = false;
  spec_.policy = std::make_shared<Policy>();
  Descriptors handed;
  handed["http-gateway"];
  Preparation preparation{.spec = spec_,
                          .host = host_,
                          .audit = *this,
                          .seed = "seed",
                          .resumed = true,
                          .descriptors = &handed};
  PrepareHttp(preparation);
  EXPECT_FALSE(spec_.provider.intercepted);
  EXPECT_NE(spec_.provider.gateway_url, "");
}

TEST_F(PrepareHttpTest, AKeyThatClaudeRemembersStaysApproved) {
  LaunchClaude(kSecret);
  host_.AddFile("/home/dev/.claude.json",
                R"({"customApiKeyResponses":{"approved":["al-secret-0123456789"]}})");
  Prepare();
  EXPECT_THAT(spec_.environment["ANTHROPIC_API_KEY"], testing::EndsWith("al-secret-0123456789"));
  EXPECT_THAT(spec_.environment["ANTHROPIC_API_KEY"], Not(HasSubstr(kSecret)));
}

TEST_F(PrepareHttpTest, UnusableSettingsStopTheLaunch) {
  LaunchClaude(kSecret);
  spec_.provider.base_url = "https://me:password@api.test";
  EXPECT_THROW(Prepare(), UserError);
  spec_.provider = {};
  policy_.network.ca_file = "~/absent.pem";
  EXPECT_THROW(Prepare(), UserError);
  policy_ = {.credentials = {.bindings = {{.env_var = "X", .source = "vault:x"}}}};
  EXPECT_THROW(Prepare(), UserError);
}

}  // namespace
}  // namespace agentjail
